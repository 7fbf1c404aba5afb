"""Cancelling or resuming all top-level runs that pass a filter."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from swarm.core.errors import Conflict, Damaged, NotFound
from swarm.store import admission, endings, results, waiting
from swarm.store.base import Tx


class Filter(NamedTuple):
    agents: Sequence[str]  # any of them, or any at all if there are none
    causes: Sequence[str]
    since: float | None
    users: Mapping[str, str]  # by each name under which their runs may be stored


class Selection(NamedTuple):
    runs: list[str]
    hint: str | None  # if the filter has a name that no candidate has


class _Candidate(NamedTuple):
    id: str
    agent: str
    cause: str | None
    at: float
    user: str


async def unfinished(tx: Tx, only: Filter) -> Selection:
    """Newest first, so that ending one gives no other its turn. A cause is what any run of the tree waits for."""
    columns = ", ".join(f"h.{each}" for each in waiting.COLUMNS)
    sql = f"""SELECT r.id, r.agent AS top_agent, r.created, r.user_id, {columns}
              FROM runs r JOIN runs h ON h.root = r.id AND h.finished IS NULL
              WHERE r.parent IS NULL AND r.finished IS NULL ORDER BY r.seq DESC"""
    reasons = await waiting.reasons(tx)
    candidates = [
        _Candidate(row["id"], row["top_agent"], (reasons.of(row) or {}).get("reason"), row["created"], row["user_id"])
        for row in await tx.all(sql)
    ]
    return _select(candidates, only, "unfinished")


async def resumable(tx: Tx, only: Filter) -> Selection:
    """Oldest first, so that each session keeps its order."""
    sql = """SELECT id, agent, cause, finished, user_id FROM runs
             WHERE parent IS NULL AND status IN ('exhausted', 'failed') ORDER BY seq"""
    return _select([_Candidate(*row) for row in await tx.all(sql)], only, "failed or exhausted")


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


def _select(rows: Sequence[_Candidate], only: Filter, state: str) -> Selection:
    hint = None
    rows = [row for row in rows if only.since is None or row.at >= only.since]
    rows = [row._replace(user=only.users[row.user]) if row.user in only.users else row for row in rows]
    for column, wanted in (("agent", only.agents), ("user", [*only.users.values()]), ("cause", only.causes)):
        present = {getattr(row, column) for row in rows} - {None, ""}
        if (absent := sorted(set(wanted) - present)) and present and not hint:
            some = ", ".join(sorted(present)[:20])
            hint = f"No such {state} run has the {column} {', '.join(absent)}. They have: {some}."
        rows = [row for row in rows if not wanted or getattr(row, column) in wanted]
    return Selection(list(dict.fromkeys(row.id for row in rows)), hint)
