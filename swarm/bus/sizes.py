"""Making a message fit the broker."""

import orjson

from swarm.core.errors import TooLarge
from swarm.core.text import Json, excerpt

_MARK = "\n[cut to fit the bus: {rest} more characters. `swarm show {id}` has them all]"
_TEXT_MARK = b"\n[cut to fit the bus]"


def fit_result(result: Json, largest: int, offset: int | None = None) -> bytes:
    """A result as JSON. If its output is cut, `next_offset` says where. From an `offset`, a page has no mark."""
    output = (result.get("output") or "")[offset:]
    if offset is not None:
        result = result | {"output": output}
    if len(whole := orjson.dumps(result)) <= largest:
        return whole
    result = result | {"reason": result.get("reason") and excerpt(result["reason"], 200)}
    if len(orjson.dumps(result.get("metadata"))) > largest // 2:
        result["metadata"] = None  # or no page of the output might fit
    if result.get("data") is not None:
        result["data"] = None  # the output holds the same, and can be read in pages
    while len(orjson.dumps(listed := result.get("warnings") or [])) > largest // 4 and listed[1:]:
        result["warnings"] = listed[: len(listed) // 2]
    kept = min(len(output), largest)
    while True:
        mark = _MARK.format(rest=len(output) - kept, id=result.get("id")) if offset is None else ""
        cut = {"output": output[:kept] + mark, "next_offset": (offset or 0) + kept} if kept < len(output) else {}
        if len(encoded := orjson.dumps(result | cut)) <= largest:
            return encoded
        if (kept := kept * largest // len(encoded) * 19 // 20) <= 0:
            raise TooLarge(f"The result does not fit in {largest:,} bytes (bus.max_message_bytes, or the broker's).")


def fit_text(payload: bytes, largest: int) -> bytes:
    if len(payload) <= largest:
        return payload
    return payload[: largest - len(_TEXT_MARK)].decode(errors="ignore").encode() + _TEXT_MARK


def fit_request(request: Json, largest: int) -> bytes:
    """A request for approval as JSON. Its call is whole or left out, as nobody may approve a part of one."""
    if len(whole := orjson.dumps(request)) <= largest:
        return whole
    text = f"[too large for the bus. `swarm approvals {request['run']}` shows it]"
    return orjson.dumps(request | {"text": text, "arguments": None, "metadata": None})
