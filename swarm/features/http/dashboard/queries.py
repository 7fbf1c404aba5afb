"""What the dashboard shows of runs."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import orjson

from swarm.core.text import Json
from swarm.store import results, waiting
from swarm.store.base import Row, Tx, marks
from swarm.store.scope import EVERYTHING, Scope

_SHOWN = ("seq", "id", "agent", "parent", "depth", "source", "status", "hold", "created", "finished", "iterations")


async def live(tx: Tx, limit: int, runs_each: int, scope: Scope = EVERYTHING) -> list[Json]:
    """The newest trees that have started and not ended. A large one shows only runs that are not over."""
    within, values = scope.condition("runs")
    # Materialized, or the planner may walk all runs by `seq` instead of only the unfinished ones.
    sql = f"""WITH live AS MATERIALIZED (
                 SELECT seq FROM runs WHERE finished IS NULL AND parent IS NULL AND started IS NOT NULL AND {within})
             SELECT * FROM runs WHERE seq IN (SELECT seq FROM live ORDER BY seq DESC LIMIT ?) ORDER BY seq DESC"""
    roots = await tx.all(sql, *values, limit)
    trees = []
    for root in roots:
        shown = family = await results.subtree(tx, root)
        if len(family) > runs_each:
            shown = [row for row in family if row["finished"] is None][:runs_each]
        trees.append({"runs": await _summaries(tx, shown), "more": len(family) - len(shown)})
    return trees


async def tasks(
    tx: Tx, limit: int, agent: str | None, status: str | None, before: int | None, scope: Scope = EVERYTHING
) -> list[Json]:
    """Top-level runs, newest first. `before` is the `seq` of the previous page's last."""
    filters = {"agent || '' = ?": agent, "status = ?": status, "seq < ?": before}
    used = {condition: value for condition, value in filters.items() if value}
    within, values = scope.condition("runs", is_listing=True)
    where = " AND ".join(["parent IS NULL", within, *used])
    rows = await tx.all(f"SELECT * FROM runs WHERE {where} ORDER BY seq DESC LIMIT ?", *values, *used.values(), limit)
    return await _summaries(tx, rows)


async def run(tx: Tx, id: str) -> Json:
    (summary,) = await _summaries(tx, [await results.find(tx, id)])
    return summary | await results.show(tx, id)


async def iterations(tx: Tx, latest: int) -> list[tuple[int, int]]:
    """For each number of iterations, how many of the latest tasks that ran to an end took that many of their own."""
    sql = """SELECT iterations FROM runs WHERE parent IS NULL AND finished IS NOT NULL AND iterations > 0
             ORDER BY seq DESC LIMIT ?"""
    rows = await tx.all(sql, latest)
    return sorted(Counter(row[0] for row in rows).items())


async def _summaries(tx: Tx, rows: Sequence[Row]) -> list[Json]:
    ids = [row["id"] for row in rows]
    stored = await tx.all(f"SELECT run, task FROM tasks WHERE run IN ({marks(ids)})", *ids)
    by_run = {run: _readable(task) for run, task in stored}
    reasons = await waiting.reasons(tx)
    return [_summary(row, by_run.get(row["id"], {})) | {"waiting_for": await reasons.in_full(tx, row)} for row in rows]


def _summary(row: Row, task: Json) -> Json:
    return {name: row[name] for name in _SHOWN} | {
        "prompt": task.get("prompt", ""),
        "tokens": row["input_tokens"] + row["output_tokens"],
        "cost": row["cost"],
        "spent": {measure: row[f"spent_{measure}"] for measure in ("iterations", "tokens", "cost", "seconds")},
        "budget": task.get("budget") or {},
    }


def _readable(task: bytes) -> Json:
    with suppress(ValueError, TypeError):
        return dict(orjson.loads(task))
    return {}
