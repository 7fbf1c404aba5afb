"""How much of the journal the collector has."""

from swarm.store import fleet, journal, kv
from swarm.store.base import Tx, concurrent

NAME = "telemetry"  # of the kv key that holds the position, and of the duty to send


async def position(tx: Tx) -> int | None:
    """The id of the last entry that needs no sending, or `None` while telemetry is off."""
    after: int | None = await kv.get(tx, NAME)
    return after


async def begin(tx: Tx) -> None:
    """What ended before telemetry was turned on is not sent."""
    if await position(tx) is None:
        await kv.put(tx, NAME, await journal.latest(tx))


@concurrent("cursors")
async def advance(tx: Tx, after: int) -> None:
    await tx.lock(NAME)
    await kv.put(tx, NAME, max(after, await position(tx) or 0))


async def has_sender(tx: Tx) -> bool:
    """Whether a host of a fleet is sending."""
    return await fleet.holder(tx, NAME) is not None


async def end(tx: Tx) -> None:
    if not await has_sender(tx):
        await kv.forget(tx, NAME)
