"""Cancelling or resuming all top-level runs that pass a filter."""

from collections.abc import Sequence
from typing import NamedTuple

from swarm.core.errors import Conflict, Damaged, NotFound
from swarm.store import admission, endings, results
from swarm.store.base import Tx


class Filter(NamedTuple):
    agent: str | None
    cause: str | None
    since: float | None


async def unfinished(tx: Tx, only: Filter) -> list[str]:
    """Newest first, so that ending one gives no other its turn. A cause is what any run of the tree waits for."""
    conditions = {
        "agent = ?": only.agent,
        "id IN (SELECT root FROM runs WHERE hold = ?)": only.cause,
        "created >= ?": only.since,
    }
    return (await _select(tx, "finished IS NULL", conditions))[::-1]


async def resumable(tx: Tx, only: Filter) -> list[str]:
    """Oldest first, so that each session keeps its order."""
    conditions = {"agent = ?": only.agent, "cause = ?": only.cause, "finished >= ?": only.since}
    return await _select(tx, "status IN ('exhausted', 'failed')", conditions)


async def cancel(tx: Tx, runs: Sequence[str], reason: str) -> dict[str, str]:
    """Gives those that were passed over, and why."""
    skipped = {}
    for run in runs:
        if await results.is_over(tx, run):
            skipped[run] = f"Run {run} has ended."
        else:
            await endings.cancel(tx, run, reason)
    return skipped


async def resume(tx: Tx, runs: Sequence[str], iterations: int | None) -> dict[str, str]:
    """Gives those that were passed over, and why."""
    skipped = {}
    for run in runs:
        try:
            await admission.resume(tx, run, iterations)
        except (Conflict, Damaged, NotFound) as error:  # raised before it writes
            skipped[run] = str(error)
    return skipped


async def _select(tx: Tx, state: str, conditions: dict[str, str | float | None]) -> list[str]:
    used = {condition: value for condition, value in conditions.items() if value is not None}
    where = " AND ".join(["parent IS NULL", state, *used])
    return [row["id"] for row in await tx.all(f"SELECT id FROM runs WHERE {where} ORDER BY seq", *used.values())]
