"""The queue: when a run becomes claimable, and how many tasks wait."""

from swarm.core.waits import Wait
from swarm.store import kv
from swarm.store.base import Tx

URGENT, NEW, QUARANTINED = 0, 1, 2
PRIORITY = (
    f"CASE WHEN quarantined = 1 THEN {QUARANTINED} WHEN depth > 0 OR started IS NOT NULL THEN {URGENT} ELSE {NEW} END"
)


async def wake(tx: Tx, condition: str, *values: object) -> None:
    """Make the unfinished, unowned runs that meet an SQL condition claimable."""
    sql = f"UPDATE runs SET ready = {PRIORITY}, hold = NULL, wake_at = NULL"
    if await tx.run(f"{sql} WHERE {condition} AND finished IS NULL AND worker IS NULL", *values):
        tx.signal("ready")


async def wake_held(tx: Tx, hold: Wait) -> None:
    """Wake every run that parked for this reason."""
    await wake(tx, "hold = ?", hold)


async def wake_timed(tx: Tx) -> None:
    """Wake every run that has a timer, as the settings or the clock may have changed. If need be it parks again."""
    await wake(tx, "wake_at IS NOT NULL")


async def last_ticket(tx: Tx, agent: str, session: str) -> int:
    """The last position in a session's queue, or 0 if it has no unfinished run."""
    sql = "SELECT max(ticket) FROM runs WHERE agent = ? AND session = ? AND finished IS NULL"
    return await tx.value(sql, agent, session) or 0


async def first_in_session(tx: Tx, agent: str, session: str) -> str | None:
    sql = "SELECT id FROM runs WHERE agent = ? AND session = ? AND finished IS NULL ORDER BY ticket LIMIT 1"
    first: str | None = await tx.value(sql, agent, session)
    return first


async def next_in_session(tx: Tx, agent: str, session: str) -> None:
    if first := await first_in_session(tx, agent, session):
        await wake(tx, "id = ? AND hold = ?", first, Wait.SESSION)


async def next_sibling(tx: Tx, root: str, parent: str) -> None:
    sql = "SELECT id, hold FROM runs WHERE root = ? AND parent = ? AND finished IS NULL ORDER BY seq"
    if held := [id for id, hold in await tx.all(sql, root, parent) if hold == Wait.SIBLINGS]:
        await wake(tx, "id = ?", held[0])


async def count_in(tx: Tx, run: str) -> None:
    """Have a run count toward `limits.queued_tasks` until it is claimed."""
    await kv.count(tx, "queued", await tx.run("UPDATE runs SET counted = 1 WHERE id = ? AND counted = 0", run))


async def length(tx: Tx) -> int:
    """How many tasks have yet to start, or wait for a new day's allowance."""
    return await kv.counted(tx, "queued")
