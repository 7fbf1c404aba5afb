"""Anthropic's prefix check, after platform.claude.com/docs/en/build-with-claude/preserved-thinking.

A thinking block is bound to `system`, `tools` and the messages before it, cache markers aside. Blocks may be left out
from the start of the history, but not between others.
"""

import hashlib
import json

BOUND_ELSEWHERE = (
    "messages.{}.content.{}: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
)


def signature(model, thought):
    """Of a block that is bound to nothing, as older models make them."""
    return hashlib.sha256(f"{model}/{thought}".encode()).hexdigest()[:16]


def bound_signature(body, thought):
    """Of a block that answers this request."""
    *_, (prefix, _) = _prefixes(body)
    earlier = [block for message in body["messages"] for block in message["content"] if block["type"] == "thinking"]
    return f"{signature(body['model'], thought)}.{prefix}.{_prefix_of(earlier[-1]) if earlier else ''}"


def prefix_fault(body):
    previous = None
    for number, (prefix, message) in enumerate(_prefixes(body)):
        for place, block in enumerate(message["content"]):
            if block["type"] == "thinking" and "." in block["signature"]:
                _, bound_to, followed = block["signature"].split(".")
                if bound_to != prefix or previous not in (None, followed):
                    return BOUND_ELSEWHERE.format(number, place)
                previous = prefix
    return None


def _prefix_of(block):
    return block["signature"].split(".")[1]


def _prefixes(body):
    """Each message with a digest of all before it, and then a digest of the whole."""
    digest = hashlib.sha256(_bare([*body.get("system", []), *body.get("tools", [])]))
    for message in body["messages"]:
        yield digest.hexdigest()[:16], message
        digest.update(message["role"].encode() + _bare(message["content"]))
    yield digest.hexdigest()[:16], {"content": []}


def _bare(blocks):
    kept = [block for block in blocks if block.get("type") != "thinking"]
    return json.dumps([{key: each[key] for key in each if key != "cache_control"} for each in kept]).encode()
