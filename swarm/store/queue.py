"""The queue: when a run becomes claimable, its place in line, and how many tasks wait."""

from swarm.core.turns import Line, Ready
from swarm.core.waits import ASLEEP, Wait
from swarm.store import kv
from swarm.store.base import Row, Tx

# These match the index `runs_ready`. The first value is the worker to which the runs are pinned, or else ''.
CLAIMABLE = "ready IS NOT NULL AND coalesce(pinned, '') = ?"
LINE = ", ".join(Line._fields)
# Without `+ 0`, SQLite compiles the statement anew for each value, in case that suits a partial index.
IN_LINE = f"{CLAIMABLE} AND ready = ? + 0 AND placed = ? + 0 AND agent = ? AND model = ? AND priority = ?"
_UNSTARTED = (Wait.NOT_BEFORE, Wait.USER_CAP)  # when their time comes, these go in line
_MOST_DUE = 500  # in one transaction


async def enqueue(tx: Tx, run: str) -> None:
    """Put a task in line, now that no run is ahead of it in its session.

    Users take turns: a task stands a round behind its user's last one, and a user's first one joins the present round.
    """
    sql = "SELECT not_before, attended, depth, agent, model, priority, user_id FROM runs WHERE id = ?"
    (row,) = await tx.all(sql, run)
    if (row["not_before"] or 0) > tx.now:
        await tx.run("UPDATE runs SET hold = ?, wake_at = not_before WHERE id = ?", Wait.NOT_BEFORE, run)
        tx.signal("ready")
    elif row["attended"] or row["depth"]:
        await wake(tx, "id = ?", run)
    else:
        line = Line(Ready.NEW, 0, row["agent"], row["model"], row["priority"])
        sql = f"""UPDATE runs SET ready = {Ready.NEW}, hold = NULL, wake_at = NULL, turn = coalesce(
                      (SELECT max(turn) + 2 FROM runs WHERE ready = {Ready.NEW} AND user_id = ?
                           AND agent = ? AND model = ? AND priority = ?),
                      (SELECT min(turn) + 1 FROM runs WHERE {IN_LINE}), 0) WHERE id = ?"""
        await tx.run(sql, row["user_id"], line.agent, line.model, line.priority, "", *line, run)
        tx.signal("ready")


async def release(tx: Tx, run: str, hold: Wait) -> None:
    """Put a task in line if this is what holds it."""
    if await tx.value("SELECT 1 FROM runs WHERE id = ? AND hold = ?", run, hold):
        await enqueue(tx, run)


async def wake(tx: Tx, condition: str, *values: object) -> None:
    """Make the unfinished, unowned runs that meet an SQL condition claimable, whatever the state of their models."""
    ready = f"CASE WHEN quarantined = 1 THEN {Ready.QUARANTINED} ELSE {Ready.WOKEN} END"
    sql = f"UPDATE runs SET ready = {ready}, hold = NULL, wake_at = NULL"
    if await tx.run(f"{sql} WHERE {condition} AND finished IS NULL AND worker IS NULL", *values):
        tx.signal("ready")


async def wake_held(tx: Tx, hold: Wait) -> None:
    """Wake every run that parked for this reason."""
    await wake(tx, "hold = ?", hold)


async def wake_due(tx: Tx) -> None:
    sql = f"SELECT id, hold FROM runs WHERE wake_at <= ? ORDER BY wake_at, seq LIMIT ? {tx.skip_locked}"
    await tx.each(_wake_on_time, await tx.all(sql, tx.now, _MOST_DUE))


async def _wake_on_time(tx: Tx, run: Row) -> None:
    await (enqueue(tx, run["id"]) if run["hold"] in _UNSTARTED else wake(tx, "id = ?", run["id"]))


async def wake_timed(tx: Tx) -> None:
    """Wake the runs whose timers follow from the settings or the clock, which may have changed. They may park again."""
    await wake(tx, "wake_at IS NOT NULL AND hold NOT IN (?, ?, ?, ?)", *_UNSTARTED, *ASLEEP)


async def wake_sleepers(tx: Tx, agent: str, session: str) -> None:
    """Have the sleeping runs of the tree that holds a session look whether they may go on sleeping."""
    root = await first_in_session(tx, agent, session)
    await wake(tx, "root = ? AND hold || '' IN (?, ?)", root, *ASLEEP)  # not by the index of holds, which has them all


async def next_timer(tx: Tx) -> float | None:
    """Seconds until a run is due, or reaches its deadline."""
    sql = """SELECT (SELECT min(wake_at) FROM runs WHERE wake_at IS NOT NULL),
                    (SELECT min(deadline) FROM runs WHERE deadline > ?)"""
    (times,) = await tx.all(sql, tx.now)
    return min((float(at) - tx.now for at in times if at is not None), default=None)


async def lend_priority(tx: Tx, agent: str, session: str, priority: int) -> None:
    """A session keeps its order, so the runs ahead of a task get at least its priority."""
    ahead = "agent = ? AND session = ? AND finished IS NULL"
    last = await tx.value(f"SELECT priority FROM runs WHERE {ahead} ORDER BY ticket DESC LIMIT 1", agent, session)
    if last < priority:
        await tx.run(f"UPDATE runs SET priority = ? WHERE {ahead} AND priority < ?", priority, agent, session, priority)
        first = await first_in_session(tx, agent, session)
        await tx.run("UPDATE runs SET priority = ? WHERE root = ? AND priority < ?", priority, first, priority)
        tx.signal("ready")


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
        await release(tx, first, Wait.SESSION)


async def next_sibling(tx: Tx, root: str, parent: str) -> None:
    sql = "SELECT id, hold FROM runs WHERE root = ? AND parent = ? AND finished IS NULL ORDER BY seq"
    if held := [id for id, hold in await tx.all(sql, root, parent) if hold == Wait.SIBLINGS]:
        await wake(tx, "id = ?", held[0])


async def count_in(tx: Tx, run: str) -> None:
    """Have a run count toward `limits.queued_tasks` until it is claimed."""
    await kv.count(tx, "queued", await tx.run("UPDATE runs SET counted = 1 WHERE id = ? AND counted = 0", run))


async def take_place(tx: Tx, limit: int | None) -> bool:
    """Count a new task, unless the queue is full. All that are bounded add to one shard, whose row keeps that exact."""
    if limit is None or tx.is_alone:  # then the caller's look at the `length` still holds
        await kv.count(tx, "queued", 1)
        return True
    sql = """UPDATE counters SET value = value + 1 WHERE name = 'queued' AND shard = 0
             AND value + (SELECT coalesce(sum(value), 0) FROM counters WHERE name = 'queued' AND shard > 0) < ?"""
    return bool(await tx.run(sql, limit))


async def length(tx: Tx) -> int:
    """How many tasks have yet to start, or wait for a cap to renew."""
    return await kv.counted(tx, "queued")
