"""How runs end, and all that follows from it in the same transaction."""

import orjson

from swarm.core.entries import Ended, Fault, Message, ToolResult, Untrusted, Waiting
from swarm.core.errors import Conflict, Damaged, Full
from swarm.core.task import Origin
from swarm.core.users import session_name
from swarm.core.waits import Wait
from swarm.store import inbox, journal, kv, ledger, outbox, queue, results, user_queue, warnings
from swarm.store.base import Row, Tx, concurrent, within_tree
from swarm.store.outbox import Destination

OVERDUE = Ended("failed", "its deadline has passed", cause="deadline")
_MOST_OVERDUE = 200  # in one transaction


async def end(tx: Tx, run: str, ending: Ended) -> None:
    row = await results.find(tx, run)
    await ledger.forfeit(tx, row)
    sql = """UPDATE runs SET status = ?, reason = ?, cause = ?, finished = ?, epoch = epoch + 1,
                 worker = NULL, ready = NULL, hold = NULL, wake_at = NULL, pinned = NULL, counted = 0, placed = 0,
                 deadline = NULL WHERE id = ?"""
    await tx.run(sql, ending.status, ending.reason, ending.cause, tx.now, run)
    await tx.run("UPDATE tasks SET output = ? WHERE run = ?", ending.output, run)
    await kv.count(tx, f"runs:{ending.status}", 1)
    if row["counted"]:
        await kv.count(tx, "queued", -1)
    has_worked = (row["started"] or row["parent"]) and row["hold"] != Wait.SESSION
    if has_worked and (session := await journal.session_id(tx, row["agent"], row["session"])):
        if row["unread"]:
            await inbox.take(tx, run, session)
        if ending.status != "completed":
            await warnings.add_for_open_calls(tx, run, session)
        await journal.append(tx, session, run, [journal.encoded(ending)])
    for child in reversed(await results.children(tx, row)):
        await cancel(tx, child, f"its parent {run} ended")
    await queue.next_in_session(tx, row["agent"], row["session"])
    if row["user_id"]:
        await user_queue.let_in(tx, row["agent"], row["user_id"])
    if row["parent"] is not None:
        await _tell_parent(tx, row, ending)
    await _publish(tx, run)
    if row["quarantined"]:
        tx.signal("ready")
    tx.signal("finished", run)


@concurrent("control")
async def cancel(tx: Tx, run: str, reason: str) -> None:
    """Cancel a run and all below it. Those that no worker holds end here; the others' workers end them."""
    subtree = [row["id"] for row in await results.subtree(tx, await results.find_locked(tx, run))]
    for id in reversed(subtree):  # the youngest first, so that no queued child gets its turn
        sql = "UPDATE runs SET cancel = coalesce(cancel, ?) WHERE id = ? AND finished IS NULL RETURNING worker"
        live = await tx.one(sql, reason, id)
        if live and live["worker"]:
            tx.signal("cancel", id)
        elif live:
            await end(tx, id, Ended.cancelled(reason))


async def end_overdue(tx: Tx, worker: str) -> tuple[list[str], bool]:
    """End the runs that are past their deadlines. Gives those that this worker must end, and whether that was all."""
    sql = """SELECT id, worker FROM runs WHERE deadline <= ? AND coalesce(worker, ?) = ? ORDER BY deadline LIMIT ?"""
    rows = await tx.all(sql, tx.now, worker, worker, _MOST_OVERDUE)
    unowned = [row["id"] for row in rows if not row["worker"]]
    for run in unowned:
        tx.lock_store()
        await end(tx, run, OVERDUE)
    return [row["id"] for row in rows if row["worker"]], len(rows) < _MOST_OVERDUE


async def steer(tx: Tx, run: str, message: Message, most_unread: int = 1000) -> None:
    """Put a message before a run's next turn, or refuse it if there will be none."""
    row = await results.find_locked(tx, run)
    if row["finished"] is not None or row["sealed"] or row["cancel"]:
        state = f"is {row['status']}" if row["finished"] else "is ending" if row["cancel"] else "asks no model again"
        session = session_name(row["session"])
        raise Conflict(f"Too late: run {run} {state}. Send the message as a new task in session {session}.")
    if row["unread"] >= most_unread:
        raise Full(f"Run {run} has too much to read: limits.inbox_messages is {most_unread}.")
    await inbox.post(tx, run, message)


@within_tree
async def seal(tx: Tx, run: str) -> None:
    """Refuse steers from now on, as no model would see them."""
    await tx.run("UPDATE runs SET sealed = 1 WHERE id = ?", run)


async def _tell_parent(tx: Tx, child: Row, ending: Ended) -> None:
    origin = await _origin_of(tx, child)
    assert origin.call is not None
    answer = {"id": child["id"], "status": ending.status, "reason": ending.reason, "output": ending.output}
    data = {name: value for name, value in answer.items() if value is not None}
    fault: Fault | None = "error" if ending.status in ("failed", "cancelled") else None
    result = ToolResult(origin.call, orjson.dumps(data).decode(), fault, child["spent_seconds"], data=data)
    for source in await journal.untrusted_sources(tx, child["id"]):
        if source not in origin.untrusted:
            await inbox.post(tx, child["parent"], Untrusted(source, "a child"))
    await inbox.post(tx, child["parent"], result)
    # A parent's time passes while its children work, and no faster when several work at once.
    clock = origin.clock + child["spent_seconds"]
    await tx.run("UPDATE runs SET spent_seconds = ? WHERE id = ? AND spent_seconds < ?", clock, child["parent"], clock)
    if child["hold"] != Wait.SIBLINGS:
        await queue.next_sibling(tx, child["root"], child["parent"])


async def _origin_of(tx: Tx, child: Row) -> Origin:
    """If that cannot be read, the parent's journal says which call waits. A background child answers to its own id."""
    try:
        return (await results.task_of(tx, child["id"]))[1]
    except Damaged:
        entries = (line.entry for line in await journal.lines_of_run(tx, child["parent"]))
        calls = (each.call for each in entries if isinstance(each, Waiting) and each.ref == child["id"])
        return Origin(child["source"], call=next(calls, child["id"]))


async def _publish(tx: Tx, run: str) -> None:
    result = orjson.dumps(await results.show(tx, run))
    for destination in dict.fromkeys([Destination("result", run), *await outbox.listeners(tx, run)]):
        await outbox.add(tx, destination, "result", result)
