"""What the request encoders share, and how they clean up a conversation so that any server accepts it."""

import hashlib
import re

import orjson

from swarm.core.entries import Call, Reply, Setup, Target
from swarm.core.text import Json
from swarm.models.base import Request
from swarm.models.images import ShownImages

GO_ON = "[swarm] Go on."  # used where a server demands user text and there is none
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


class PrefixEncoder:
    """For OpenAI's APIs: the body is a prefix that only grows, and a short tail that is made for each request."""

    def __init__(self, target: Target, setup: Setup, head: Json) -> None:
        """The last field of `head` is the list of messages, which is left open."""
        if not setup.tools:
            head.pop("parallel_tool_calls", None)  # refused without tools
        self._prefix = bytearray(orjson.dumps(head)[:-2])
        self._hash = hashlib.sha256(self._prefix)
        self._origin = origin_of(target)
        self._has_tools = bool(setup.tools)
        self._seen = 0
        self.images = ShownImages(target)

    def _append(self, encoded: bytes) -> None:
        self._prefix += encoded
        self._hash.update(encoded)

    def _request(self, tail: bytes, limit_field: str, max_output: int, tools: bool) -> Request:
        tail += b'],"tool_choice":"none"' if self._has_tools and not tools else b"]"
        tail += f',"{limit_field}":{max_output}}}'.encode()
        digest = self._hash.copy()
        digest.update(tail)
        return Request(b"".join((self._prefix, tail)), digest.hexdigest(), self.images.weight)


def head_of(target: Target, defaults: Json) -> Json:
    """A request's first fields. The model's `body` overrides the defaults, and removes those that it sets to null."""
    head = {"model": target.model, "stream": True} | defaults | target.options.get("body", {})
    return {key: value for key, value in head.items() if value is not None}


def origin_of(target: Target) -> str:
    return f"{target.options.get('api', target.provider)}/{target.model}"


def extras_for(origin: str, reply: Reply) -> Json:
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
