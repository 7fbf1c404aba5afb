"""A run as one row of a list: what it was asked, what it and the runs below it cost, and what needs a look."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import orjson

from swarm.core.text import Json
from swarm.core.users import session_name
from swarm.core.waits import Wait
from swarm.store import journal, results, waiting
from swarm.store.base import Row, Tx, marks

_SHOWN = ("seq", "id", "agent", "parent", "source", "status", "cause", "hold", "created", "finished", "iterations")
_OF_A_RELATIVE = ("id", "root", "parent", "status", "cost", "input_tokens", "output_tokens", *waiting.COLUMNS)
_FOR_RELATIVES = (Wait.CHILD, Wait.STEPS, Wait.SIBLINGS)


async def of(tx: Tx, rows: Sequence[Row]) -> list[Json]:
    ids = [row["id"] for row in rows]
    found = await tx.all(f"SELECT run, task, warnings FROM tasks WHERE run IN ({marks(ids)})", *ids)
    stored = {run: (readable(task), results.stored_list(warnings)) for run, task, warnings in found}
    reasons, children = await waiting.reasons(tx), await _children(tx, rows)
    summaries = []
    for row in rows:
        (task, warnings), below = stored.get(row["id"], ({}, [])), _below(row["id"], children)
        summary = _own(row, task) | {"tree": _totals(row, below), "waiting_for": await reasons.in_full(tx, row)}
        summary["unknown_outcomes"] = sum(each["kind"] == "outcome_unknown" for each in warnings)
        holds = (why["detail"] for each in below if (why := reasons.of(each)) and why["reason"] not in _FOR_RELATIVES)
        summaries.append(summary | {"child_waits_for": next(holds, None)})
    return summaries


async def prompts(tx: Tx, ids: Sequence[str]) -> list[str]:
    found = await tx.all(f"SELECT run, task FROM tasks WHERE run IN ({marks(ids)})", *ids)
    by_run = {run: readable(task).get("prompt", "") for run, task in found}
    return [by_run.get(id, "") for id in ids]


async def forked_from(tx: Tx, run: Row) -> Json | None:
    """The run and the iteration from which this run's session was forked."""
    fork = await journal.fork_of(tx, await journal.session_id(tx, run["agent"], run["session"]) or 0)
    return {"run": fork.run, "iteration": fork.iteration} if fork else None


def readable(stored: bytes | None) -> Json:
    """A task or an origin. A damaged one does not hide its run."""
    with suppress(ValueError, TypeError):
        return dict(orjson.loads(stored or b""))
    return {}


def _own(row: Row, task: Json) -> Json:
    return {name: row[name] for name in _SHOWN} | {
        "prompt": task.get("prompt", ""),
        "session": session_name(row["session"]),
        "user": row["user_id"] or None,
        "spent": {measure: row[f"spent_{measure}"] for measure in ("iterations", "tokens", "cost", "seconds")},
        "budget": task.get("budget") or {},
    }


def _totals(top: Row, below: list[Row]) -> Json:
    costs = [row["cost"] for row in (top, *below) if row["cost"] is not None]
    return {
        "runs": 1 + len(below),
        "tokens": sum(row["input_tokens"] + row["output_tokens"] for row in (top, *below)),
        "cost": sum(costs) if costs else None,
        "failed": sum(row["status"] == "failed" for row in below),
        "exhausted": sum(row["status"] == "exhausted" for row in below),
    }


async def _children(tx: Tx, rows: Sequence[Row]) -> dict[str, list[Row]]:
    """By parent, for all the trees of these runs in one read."""
    by_parent = defaultdict(list)
    if roots := list({row["root"] for row in rows if row["children"]}):
        sql = f"SELECT {', '.join(_OF_A_RELATIVE)} FROM runs WHERE root IN ({marks(roots)})"
        for row in await tx.all(sql, *roots):
            by_parent[row["parent"]].append(row)
    return by_parent


def _below(run: str, children: dict[str, list[Row]]) -> list[Row]:
    return [each for child in children.get(run, ()) for each in (child, *_below(child["id"], children))]
