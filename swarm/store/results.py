"""Reading runs and their results."""

from contextlib import suppress

import orjson

from swarm.core.errors import DECODING_ERRORS, Damaged, NotFound
from swarm.core.schema import as_data
from swarm.core.task import Origin, Task
from swarm.core.text import Json
from swarm.core.users import session_name
from swarm.store import keys, waiting
from swarm.store.base import Row, Tx, within_tree
from swarm.store.scope import EVERYTHING, Scope

_WAITING = ("queued", "waiting")
_USAGE = ("input_tokens", "cached_tokens", "output_tokens")
_SELECT = f"""SELECT id, status, reason, cause, session, parent, root, children, source, user_id, created, finished,
                     iterations, cost, {", ".join((*_USAGE, *waiting.COLUMNS))},
                     CAST(t.output AS TEXT) AS output, t.files, t.metadata, t.warnings, t.has_data,
                     (SELECT count(*) FROM signals s WHERE s.run = r.id AND s.data IS NOT NULL) AS kept_signals
              FROM runs r LEFT JOIN tasks t ON t.run = r.id"""


async def find(tx: Tx, run: str) -> Row:
    if (row := await tx.one("SELECT * FROM runs WHERE id = ?", run)) is None:
        raise no_run(run)
    return row


async def find_locked(tx: Tx, run: str) -> Row:
    """A run's row, once its tree is locked."""
    if not tx.is_alone:
        sql = "SELECT top.agent, top.session FROM runs r JOIN runs top ON top.id = r.root WHERE r.id = ?"
        if (top := await tx.one(sql, run)) is None:
            raise no_run(run)
        await tx.lock(keys.tree(*top))
    return await find(tx, run)


def no_run(run: str) -> NotFound:
    return NotFound(f"There is no run {run[:200]!r}. `swarm runs` lists them.")


async def exists(tx: Tx, run: str) -> bool:
    return bool(await tx.value("SELECT 1 FROM runs WHERE id = ?", run))


async def is_over(tx: Tx, run: str) -> bool:
    return not await tx.value("SELECT 1 FROM runs WHERE id = ? AND finished IS NULL", run)


async def task_of(tx: Tx, run: str) -> tuple[Task, Origin]:
    row = await tx.one("SELECT task, origin FROM tasks WHERE run = ?", run)
    with suppress(*DECODING_ERRORS):
        if row:
            return Task.model_validate_json(row["task"]), Origin.from_stored(orjson.loads(row["origin"]))
    raise Damaged(f"the stored task of run {run} cannot be read. Submit it again, under a new id")


async def show(tx: Tx, run: str) -> Json:
    """A run's result, in the shape of `Result`."""
    return (await watch(tx, run))[0]


async def watch(tx: Tx, run: str) -> tuple[Json, bool]:
    """A run's result, and whether it is pinned to one worker."""
    row = await tx.one(f"{_SELECT} WHERE r.id = ?", run) or await find(tx, run)
    return await _result(tx, row), row["pinned"] is not None


async def listing(
    tx: Tx,
    limit: int,
    agent: str | None = None,
    status: str | None = None,
    before: str | None = None,
    scope: Scope = EVERYTHING,
    top_level: bool = False,
    since: float | None = None,
) -> list[Json]:
    """Results, newest first. `before` is the last id of the previous page."""
    before_seq = before and (await find(tx, before))["seq"]
    filters = {"r.agent || '' = ?": agent, "r.status = ?": status, "r.seq < ?": before_seq}
    filters["r.created >= ?"] = since
    used = {condition: value for condition, value in filters.items() if value}
    within, values = scope.condition("r", is_listing=True)
    where = " AND ".join([within, *used, *(["r.parent IS NULL"] if top_level else [])])
    rows = await tx.all(f"{_SELECT} WHERE {where} ORDER BY r.seq DESC LIMIT ?", *values, *used.values(), limit)
    reasons = await waiting.reasons(tx)
    return [await _result(tx, row, reasons) for row in rows]


async def with_prompts(tx: Tx, listed: list[Json]) -> list[Json]:
    for result in listed:
        result["prompt"] = ""
        with suppress(Damaged):
            result["prompt"] = (await task_of(tx, result["id"]))[0].prompt[:200]
    return listed


async def children(tx: Tx, row: Row) -> list[str]:
    if not row["children"]:
        return []
    rows = await tx.all("SELECT id FROM runs WHERE root = ? AND parent = ? ORDER BY seq", row["root"], row["id"])
    return [child["id"] for child in rows]


async def subtree(tx: Tx, top: Row) -> list[Row]:
    """A run, then all those below it, each after its parent."""
    found = {top["id"]: top}
    if top["children"]:
        for row in await tx.all("SELECT * FROM runs WHERE root = ? ORDER BY seq", top["root"]):
            if row["parent"] in found:
                found[row["id"]] = row
    return list(found.values())


def stored_list(listed: bytes | None) -> list[Json]:
    """A damaged list does not hide the rest of the result."""
    with suppress(*DECODING_ERRORS):
        return list(orjson.loads(listed)) if listed else []
    return []


def read_metadata(stored: bytes | None) -> Json | None:
    with suppress(*DECODING_ERRORS):
        return dict(orjson.loads(stored)) if stored else None
    return None


def _usage(rows: list[Row]) -> Json:
    costs = [row["cost"] for row in rows if row["cost"] is not None]
    return {name: sum(row[name] for row in rows) for name in _USAGE} | {"cost": sum(costs) if costs else None}


@within_tree
async def note_data(tx: Tx, run: str) -> None:
    """The run's output has passed a schema."""
    await tx.run("UPDATE tasks SET has_data = 1 WHERE run = ?", run)


async def _unread_signals(tx: Tx, run: str) -> list[str]:
    sql = "SELECT name FROM signals WHERE run = ? AND data IS NOT NULL GROUP BY name ORDER BY min(seq)"
    return [row["name"] for row in await tx.all(sql, run)]


async def _result(tx: Tx, row: Row, reasons: waiting.Reasons | None = None) -> Json:
    names = ("id", "agent", "session", "parent", "status", "reason", "output", "iterations")
    why = await (reasons or await waiting.reasons(tx)).in_full(tx, row) if row["status"] in _WAITING else None
    usage = _usage([row])
    return {name: row[name] for name in names} | {
        "session": session_name(row["session"]),
        "children": await children(tx, row),
        "usage": usage,
        "data": as_data(row["output"] or "") if row["has_data"] and row["status"] == "completed" else None,
        "warnings": stored_list(row["warnings"]),
        "source": row["source"],
        "cause": row["cause"],
        "created": row["created"],
        "finished": row["finished"],
        "user": row["user_id"] or None,
        "waiting_for": why,
        "files": stored_list(row["files"]),
        "root": row["root"],
        "metadata": read_metadata(row["metadata"]),
        "tree_usage": _usage(await subtree(tx, row)) if row["children"] else dict(usage),
        "unread_signals": await _unread_signals(tx, row["id"]) if row["kept_signals"] else [],
    }
