"""The figures behind the metrics. No query here grows with the number of runs that have ended."""

from collections.abc import Sequence
from typing import NamedTuple

from swarm.core.task import FINAL
from swarm.features.approvals import queries as approvals
from swarm.features.bus import dead_letters
from swarm.features.schedules import queries as schedules
from swarm.store import kv, overview, queue
from swarm.store.base import Tx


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
    queue_age: float
    holds: dict[str, int]  # by what the runs wait for
    spent: list[Spent]
    outbox: dict[str, tuple[int, float]]  # by lane: messages, and the age of the oldest
    schedule_lag: float
    approvals: tuple[int, float]  # open ones, and the age of the oldest
    dead_letters: int
    dropped_by_triggers: int


async def read(tx: Tx, agents: Sequence[str]) -> Gauges:
    spent = await tx.all(
        """SELECT agent, sum(iterations), sum(input_tokens), sum(cached_tokens), sum(output_tokens),
               coalesce(sum(cost), 0) FROM usage GROUP BY agent"""
    )
    lanes = await tx.all(
        """SELECT l.lane, l.messages, o.created FROM outbox o
           JOIN (SELECT lane, count(*) AS messages, min(id) AS oldest FROM outbox GROUP BY lane) l ON o.id = l.oldest"""
    )
    return Gauges(
        ended={status: await kv.counted(tx, f"runs:{status}") for status in FINAL},
        unfinished=await overview.unfinished(tx),
        queued=await queue.length(tx),
        queue_age=await overview.queue_age(tx),
        holds=await overview.holds(tx),
        spent=[Spent(agent, *map(float, sums)) for agent, *sums in spent],
        outbox={lane: (messages, max(0.0, tx.now - created)) for lane, messages, created in lanes},
        schedule_lag=await schedules.lag(tx, agents),
        approvals=await approvals.backlog(tx),
        dead_letters=await dead_letters.count(tx),
        dropped_by_triggers=await kv.counted(tx, "triggers:dropped"),
    )
