"""What the dashboard shows of runs."""

from collections import Counter
from typing import Any

import orjson

from swarm.core.text import excerpt
from swarm.store import feed, results
from swarm.store.base import Row, Tx

Json = dict[str, Any]

_SHOWN = (
    *("id", "agent", "parent", "depth", "source", "status", "hold", "created", "started", "finished"),
    *("iterations", "cost"),
)


async def live(tx: Tx, limit: int) -> list[list[Json]]:
    """The newest trees that have started and not ended."""
    roots = await tx.all(
        """SELECT * FROM runs WHERE seq IN (SELECT seq FROM runs
               WHERE finished IS NULL AND parent IS NULL AND started IS NOT NULL) ORDER BY seq DESC LIMIT ?""",
        limit,
    )
    return [await _tree(tx, root) for root in roots]


async def tasks(tx: Tx, limit: int, agent: str | None, status: str | None, before: int | None) -> list[Json]:
    """Top-level runs, newest first. `before` is the `seq` of the previous page's last."""
    filters = {"agent = ?": agent, "status = ?": status, "seq < ?": before}
    used = {condition: value for condition, value in filters.items() if value}
    where = " AND ".join(["parent IS NULL", *used])
    rows = await tx.all(f"SELECT * FROM runs WHERE {where} ORDER BY seq DESC LIMIT ?", *used.values(), limit)
    return [await _summary(tx, row) | {"seq": row["seq"]} for row in rows]


async def run(tx: Tx, id: str) -> Json:
    task, _ = await results.task_of(tx, (row := await results.find(tx, id))["id"])
    return await results.show(tx, id) | {"prompt": task.prompt, "tree": await _tree(tx, row)}


async def iterations(tx: Tx, latest: int) -> list[tuple[int, int]]:
    """For each number of iterations, how many of the latest tasks that ran to an end took that many of their own."""
    rows = await tx.all(
        """SELECT iterations FROM runs WHERE parent IS NULL AND finished IS NOT NULL AND iterations > 0
           ORDER BY seq DESC LIMIT ?""",
        latest,
    )
    return sorted(Counter(row[0] for row in rows).items())


async def _tree(tx: Tx, top: Row) -> list[Json]:
    return [await _summary(tx, row) for row in await feed.family(tx, top)]


async def _summary(tx: Tx, row: Row) -> Json:
    task = orjson.loads(await tx.value("SELECT task FROM tasks WHERE run = ?", row["id"]))
    return {name: row[name] for name in _SHOWN} | {
        "prompt": excerpt(task["prompt"], 160),
        "tokens": row["input_tokens"] + row["output_tokens"],
        "spent": {measure: row[f"spent_{measure}"] for measure in ("iterations", "tokens", "cost", "seconds")},
        "budget": task.get("budget", {}),
    }
