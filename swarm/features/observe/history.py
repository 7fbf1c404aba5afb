"""Reading the journal for traces, exports and metrics: by run, by session, or all of it in the order of its commits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from swarm.core.entries import Entry, Target, decode
from swarm.core.errors import Damaged
from swarm.core.task import Origin, Task
from swarm.core.users import session_name
from swarm.store import journal, results, users
from swarm.store.base import Row, Tx, marks
from swarm.store.journal import Line

_END = 2**63 - 1


class Record(NamedTuple):
    """What one run has done."""

    row: Row
    prompt: str
    traceparent: str | None
    call: str | None  # the parent's call that it answers
    children: list[str]
    lines: list[Line]  # its own, and the session's `Target` entries, which hold across runs
    now: float


class AgentEntry(NamedTuple):
    id: int
    session: int
    agent: str
    iterations: int  # of its run, by now
    entry: Entry


async def record(tx: Tx, run: str, until: int = _END) -> Record:
    row = await results.find(tx, run)
    try:
        task, origin = await results.task_of(tx, run)
    except Damaged:
        task, origin = Task(prompt="[the stored task cannot be read]"), Origin(row["source"])
    sql = """SELECT id, run, at, kind, body FROM journal
             WHERE session = ? AND id <= ? AND (run = ? OR kind = 'Target') AND kind <> 'Setup' ORDER BY id"""
    rows = await tx.all(sql, await journal.session_id(tx, row["agent"], row["session"]), until, run)
    lines = [Line(id, of, at, decode(kind, body)) for id, of, at, kind, body in rows]
    return Record(row, task.prompt, task.traceparent, origin.call, await results.children(tx, row), lines, tx.now)


async def entries_between(tx: Tx, after: int, until: int, since: float, kinds: Sequence[str]) -> list[AgentEntry]:
    """The entries of these kinds in a range of ids, but for those written before a time."""
    sql = f"""SELECT j.id, j.session, r.agent, r.iterations, j.kind, j.body FROM journal j JOIN runs r ON r.id = j.run
              WHERE j.id > ? AND j.id <= ? AND j.at >= ? AND j.kind IN ({marks(kinds)}) ORDER BY j.id"""
    rows = await tx.all(sql, after, until, since, *kinds)
    return [AgentEntry(id, session, agent, turns, decode(kind, body)) for id, session, agent, turns, kind, body in rows]


async def endings(tx: Tx, after: int, until: int, limit: int) -> list[tuple[int, str]]:
    """The `Ended` entries in a range of ids: each one's id, and its run."""
    sql = "SELECT id, run FROM journal WHERE id > ? AND id <= ? AND kind = 'Ended' ORDER BY id LIMIT ?"
    return [(id, run) for id, run in await tx.all(sql, after, until, limit)]


async def model_at(tx: Tx, session: int, id: int) -> str | None:
    """The name of the model that a session was asking at an entry."""
    sql = "SELECT body FROM journal WHERE session = ? AND id < ? AND kind = 'Target' ORDER BY id DESC LIMIT 1"
    body = await tx.value(sql, session, id)
    return target.name if body and isinstance(target := decode("Target", body), Target) else None


async def sessions(
    tx: Tx, after: int, limit: int, agent: str | None, name: str | None, since: float | None, run: str | None
) -> list[tuple[int, str, str]]:
    """Sessions, oldest first: id, agent and name.

    A `name` fits every user's session of that name. `since` is the earliest time for a session's latest entry.
    """
    newest = "(SELECT at FROM journal WHERE session = s.id ORDER BY id DESC LIMIT 1)"
    filters = {"s.id > ?": after, "agent = ?": agent, f"{newest} >= ?": since}
    filters["(s.agent, s.name) IN (SELECT agent, session FROM runs WHERE id = ?)"] = run
    if name is not None:
        filters.update([users.session_named("name", name)])
    used = {condition: value for condition, value in filters.items() if value is not None}
    sql = f"SELECT s.id, agent, name FROM sessions s WHERE {' AND '.join(used)} ORDER BY s.id LIMIT ?"
    return [(id, agent, session_name(key)) for id, agent, key in await tx.all(sql, *used.values(), limit)]


async def session(tx: Tx, id: int) -> tuple[list[Line], list[dict[str, Any]]]:
    """A session's journal, and the results of the runs in it."""
    lines = await journal.lines(tx, id)
    return lines, [await results.show(tx, run) for run in dict.fromkeys(line.run for line in lines) if run]
