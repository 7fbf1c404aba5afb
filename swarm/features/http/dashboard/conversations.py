"""Sessions as people read them: each task with its answer."""

from collections import defaultdict
from typing import Literal

from swarm.core.entries import Message, Undone, decode
from swarm.core.text import Json
from swarm.core.users import OF_USER, RESERVED_SESSIONS, session_name
from swarm.features.http.dashboard import summaries
from swarm.store import journal, results
from swarm.store.base import Row, Tx, marks
from swarm.store.scope import Scope

_LATEST_TASKS = 2000  # whose sessions are listed


async def latest(tx: Tx, limit: int, scope: Scope) -> list[Json]:
    """Of each session with a name or a follow-up, but a schedule's: the last task, and the prompt of its `opening`."""
    within, values = scope.condition("r", is_listing=True)
    sql = f"""SELECT * FROM runs WHERE seq IN (
                  SELECT max(seq) FROM (
                      SELECT seq, agent, session FROM runs r
                      WHERE parent IS NULL AND session NOT IN (id, id || ? || user_id, 'swarm:' || id) AND {within}
                      ORDER BY seq DESC LIMIT {_LATEST_TASKS}
                  ) named GROUP BY agent, session
              ) ORDER BY seq DESC LIMIT ?"""
    rows = await tx.all(sql, OF_USER, *values, limit)
    openings = await summaries.prompts(tx, [(await _tasks(tx, row, scope, "ASC", 1))[0]["id"] for row in rows])
    lasts = await summaries.of(tx, rows)
    return [last | {"opening": opening} for opening, last in zip(openings, lasts, strict=True)]


async def around(tx: Tx, run: str, limit: int, scope: Scope) -> Json:
    """The last `turns` of the session of a run's tree, oldest first, and what a `follow_up` must be sent with."""
    top = await results.find(tx, (await results.find(tx, run))["root"])
    rows = await _tasks(tx, top, scope, "DESC", limit + 1)
    session = await journal.session_id(tx, top["agent"], top["session"]) or 0
    turns = await _turns(tx, session, rows[:limit][::-1])
    name = session_name(top["session"])
    # A follow-up may use no tool that the task before it could not.
    follow_up = {"session": name, "user": top["user_id"] or None, "tools": turns[-1]["tools"]}
    return {
        "agent": top["agent"],
        "session": name,
        "user": follow_up["user"],
        "follow_up": None if name.startswith(RESERVED_SESSIONS) else follow_up,
        "forked_from": await summaries.forked_from(tx, top),
        "turns": turns,
        "has_earlier": len(rows) > limit,
    }


async def _tasks(tx: Tx, top: Row, scope: Scope, order: Literal["ASC", "DESC"], limit: int) -> list[Row]:
    """Those of a run's session. The index by session lacks a task whose id is the session's name."""
    within, values = scope.condition("r")
    sql = f"""SELECT * FROM runs r WHERE session || '' = ? AND parent IS NULL AND session <> id AND agent = ?
              AND {within} ORDER BY seq {order} LIMIT ?"""
    rows = await tx.all(sql, top["session"], top["agent"], *values, limit)
    sql = f"SELECT * FROM runs r WHERE id = ? AND session = id AND agent = ? AND {within}"
    first = await tx.all(sql, top["session"], top["agent"], *values)
    return sorted([*rows, *first], key=lambda row: row["seq"], reverse=order == "DESC")[:limit]


async def _turns(tx: Tx, session: int, rows: list[Row]) -> list[Json]:
    ids = [row["id"] for row in rows]
    sql = f"SELECT run, task, origin, CAST(output AS TEXT) AS output, files FROM tasks WHERE run IN ({marks(ids)})"
    stored = {row["run"]: _contents(row) for row in await tx.all(sql, *ids)}
    sql = f"""SELECT run, kind, body FROM journal
              WHERE session = ? AND kind IN ('Message', 'Undone') AND run IN ({marks(ids)}) ORDER BY id"""
    entries = defaultdict(list)
    for run, kind, body in await tx.all(sql, session, *ids):
        entries[run].append(decode(kind, body))
    turns = await summaries.of(tx, rows)
    for turn, row in zip(turns, rows, strict=True):
        own = entries[row["id"]]
        turn |= {"reason": row["reason"], "tools": None, "attached": [], "files": []} | stored.get(row["id"], {})
        turn["steers"] = [each.text for each in own if isinstance(each, Message) and each.kind == "steer"]
        turn["is_undone"] = any(isinstance(each, Undone) for each in own)
    return turns


def _contents(stored: Row) -> Json:
    return {
        "tools": summaries.readable(stored["task"]).get("tools"),
        "attached": summaries.readable(stored["origin"]).get("files", []),
        "output": stored["output"],
        "files": results.stored_list(stored["files"]),
    }
