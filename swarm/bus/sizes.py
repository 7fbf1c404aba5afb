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
