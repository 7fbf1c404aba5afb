"""What a program must know of a run that may well end as `completed`."""

import orjson

from swarm.core.entries import Call, Ordered, Reply, Started, ToolResult
from swarm.core.task import WarningKind
from swarm.core.text import Json, excerpt
from swarm.store import journal, results
from swarm.store.base import Tx

MOST = 1000  # in one result
_DETAIL_CHARS = 300


def make(kind: WarningKind, run: str, call: str, tool: str, detail: str) -> Json:
    """In the shape of `RunWarning`."""
    return {"kind": kind, "run": run, "call": call, "tool": tool, "detail": excerpt(detail, _DETAIL_CHARS)}


async def add(tx: Tx, warning: Json) -> None:
    """To its run and to each above that, so that reading a result need not walk its tree."""
    sql = "SELECT r.parent, t.warnings FROM runs r JOIN tasks t ON t.run = r.id WHERE r.id = ?"
    run = warning["run"]
    while run and (row := await tx.one(sql, run)):
        if len(listed := results.stored_list(row["warnings"])) < MOST:
            await tx.run("UPDATE tasks SET warnings = ? WHERE run = ?", orjson.dumps([*listed, warning]), run)
        run = row["parent"]


async def add_for_open_calls(tx: Tx, run: str, session: int) -> None:
    """For a run that is ended from outside, as after a crash: the calls that it started and has no result of."""
    sql = "SELECT id FROM journal WHERE session = ? AND kind IN ('Begun', 'Reply') ORDER BY id DESC LIMIT 1"
    calls: dict[str, Call] = {}
    started: dict[str, Call] = {}
    for line in await journal.lines(tx, session, (await tx.value(sql, session) or 1) - 1):
        match line.entry:
            case Reply(calls=made) | Ordered(calls=made):
                calls |= {call.id: call for call in made}
            case Started(call=id) if line.run == run and id in calls:
                started[id] = calls[id]
            case ToolResult(call=id):
                started.pop(id, None)
    for call in started.values():
        await add(tx, make("outcome_unknown", run, call.id, call.name, "Its run ended before it had a result."))
