"""Sending a signal, and saying what a run waits for."""

import re
from typing import Annotated, Any

import orjson
from pydantic import Field

from swarm.core.errors import Refused, TooLarge
from swarm.core.task import MAX_PROMPT_BYTES, new_id
from swarm.core.text import Json
from swarm.daemon.ops import ask, op
from swarm.daemon.ops.context import OpContext
from swarm.features.waits import queries
from swarm.features.waits.values import NAME, NAME_RULE

SignalId = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f]*$", coerce_numbers_to_str=True)]


@op("signal")
async def signal(context: OpContext, id: str, name: str, data: Any = None, signal_id: SignalId | None = None) -> Json:
    """Gives the run's result as it stands, and whether the signal is a `duplicate`."""
    await ask(context, "show", id=id)
    if not re.fullmatch(NAME, name):
        raise Refused(f"{NAME_RULE}, and {name[:150]!r} is not.")
    try:
        encoded = orjson.dumps(data)
    except TypeError as error:
        raise Refused(f"The signal's data cannot be sent as JSON: {error}.") from None
    if len(encoded) > MAX_PROMPT_BYTES:
        raise TooLarge(f"The signal's data is {len(encoded):,} bytes; the limit is {MAX_PROMPT_BYTES:,} (1 MB).")
    text, most = context.mask(encoded.decode()), context.limits.inbox_messages
    is_new = await context.store.write(queries.send, id, signal_id or new_id(), name, text, most)
    return dict(await ask(context, "show", id=id), duplicate=not is_new)


@op("obstacles")
async def obstacles(context: OpContext, id: str) -> list[str]:
    return [
        f"Waiting for `swarm signal {wait['run']} {wait['name']}`, until {queries.time_for(wait, wait['due'])}."
        if wait["name"]
        else f"Run {wait['run']} sleeps until {queries.time_for(wait, wait['due'])}."
        for wait in await context.store.read(queries.listing, id)
    ]
