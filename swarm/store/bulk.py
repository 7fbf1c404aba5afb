"""Cancelling or resuming all top-level runs that pass a filter."""

from collections.abc import Sequence
from typing import NamedTuple

from swarm.core.errors import Conflict, Damaged, NotFound
from swarm.store import admission, endings, results
from swarm.store.base import Row, Tx


class Filter(NamedTuple):
    agents: Sequence[str]  # any of them, or any at all if there are none
    causes: Sequence[str]
    since: float | None


class Selection(NamedTuple):
    runs: list[str]
    hint: str | None  # if the filter has a name that no candidate has


async def unfinished(tx: Tx, only: Filter) -> Selection:
    """Newest first, so that ending one gives no other its turn. A cause is what any run of the tree waits for."""
    sql = """SELECT r.id, r.agent, h.hold AS cause, r.created AS at FROM runs r
             LEFT JOIN runs h ON h.root = r.id AND h.hold IS NOT NULL
             WHERE r.parent IS NULL AND r.finished IS NULL ORDER BY r.seq DESC"""
    return _select(await tx.all(sql), only, "unfinished")


async def resumable(tx: Tx, only: Filter) -> Selection:
    """Oldest first, so that each session keeps its order."""
    sql = """SELECT id, agent, cause, finished AS at FROM runs
             WHERE parent IS NULL AND status IN ('exhausted', 'failed') ORDER BY seq"""
    return _select(await tx.all(sql), only, "failed or exhausted")


async def cancel(tx: Tx, runs: Sequence[str]) -> dict[str, str]:
    """Gives those that were passed over, and why."""
    skipped = {}
    for run in runs:
        if await results.is_over(tx, run):
            skipped[run] = f"Run {run} has ended."
        else:
            await endings.cancel(tx, run, "cancelled")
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


def _select(rows: Sequence[Row], only: Filter, state: str) -> Selection:
    hint = None
    rows = [row for row in rows if only.since is None or row["at"] >= only.since]
    for column, wanted in (("agent", only.agents), ("cause", only.causes)):
        present = {row[column] for row in rows} - {None}
        if (absent := sorted(set(wanted) - present)) and present and not hint:
            hint = f"No such {state} run has the {column} {', '.join(absent)}. They have: {', '.join(sorted(present))}."
        rows = [row for row in rows if not wanted or row[column] in wanted]
    return Selection(list(dict.fromkeys(row["id"] for row in rows)), hint)
