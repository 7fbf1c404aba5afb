"""What all wire formats do to the outgoing copy of a conversation, so that any receiver takes it."""

import re
from typing import Any

import orjson

from swarm.core.entries import Call, Reply, Target

GO_ON = "[swarm] Go on."  # stands in where a receiver demands user text and there is none
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


def origin_of(target: Target) -> str:
    return f"{target.options.get('api', target.provider)}/{target.model}"


def extras_for(origin: str, reply: Reply) -> dict[str, Any]:
    """Reasoning and signatures go back only to the model that made them."""
    return reply.extras if reply.extras and reply.extras.get("origin") == origin else {}


def is_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


def name_of(call: Call) -> str:
    return _NOT_IN_A_NAME.sub("_", call.name[:64]) or "unnamed"


def arguments_of(call: Call) -> str:
    """A JSON object. Servers parse the calls of the history, so one bad call would otherwise spoil a session."""
    if is_object(call.arguments):
        return call.arguments
    return orjson.dumps({"invalid_arguments": call.arguments} if call.arguments.strip() else {}).decode()
