"""The figures behind the metrics. No query here grows with the number of runs that have ended."""

from collections.abc import Sequence
from typing import NamedTuple

from swarm.core.task import FINAL
from swarm.store import admission, facts, overview
from swarm.store.base import Tx, marks


class Spent(NamedTuple):
    agent: str
    iterations: float
    input: float
    cached: float
    output: float
    cost: float


class Gauges(NamedTuple):
    ended: dict[str, int]  # by status
    unfinished: list[overview.Tally]
    queued: int
    spent: list[Spent]
    outbox: dict[str, tuple[int, float]]  # by lane: letters, and the age of the oldest
    schedule_lag: float


async def read(tx: Tx, agents: Sequence[str]) -> Gauges:
    spent = await tx.all(
        """SELECT agent, sum(iterations), sum(input_tokens), sum(cached_tokens), sum(output_tokens),
               coalesce(sum(cost), 0) FROM usage GROUP BY agent"""
    )
    lanes = await tx.all(
        """SELECT l.lane, l.letters, o.created FROM outbox o
           JOIN (SELECT lane, count(*) AS letters, min(id) AS oldest FROM outbox GROUP BY lane) l ON o.id = l.oldest"""
    )
    return Gauges(
        ended={status: await facts.counted(tx, f"runs:{status}") for status in FINAL},
        unfinished=await overview.unfinished(tx),
        queued=await admission.queued(tx),
        spent=[Spent(agent, *map(float, sums)) for agent, *sums in spent],
        outbox={lane: (letters, max(0.0, tx.now - created)) for lane, letters, created in lanes},
        schedule_lag=await _schedule_lag(tx, agents),
    )


async def _schedule_lag(tx: Tx, agents: Sequence[str]) -> float:
    """How late the oldest slot is that has no started run yet, or how late the latest slot's run started."""
    unclaimed = await tx.value(
        f"""SELECT min(next_at) FROM schedules
            WHERE next_at IS NOT NULL AND paused IS NULL AND agent IN ({marks(agents)})""",
        *agents,
    )
    unstarted = await tx.value(
        """SELECT min(t.slot) FROM ticks t JOIN runs r ON r.id = t.run
           WHERE t.status IS NULL AND r.started IS NULL AND r.finished IS NULL"""
    )
    latest = await tx.value(
        """SELECT (SELECT started FROM runs WHERE id = t.run) - t.slot FROM ticks t ORDER BY t.id DESC LIMIT 1"""
    )
    return float(max(0, latest or 0, *(tx.now - slot for slot in (unclaimed, unstarted) if slot)))
