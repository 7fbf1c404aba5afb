"""A trigger's limits on runs. Their counts are in the store, so they hold across restarts and across daemons."""

from dataclasses import dataclass

import orjson

from swarm.config.triggers import Trigger
from swarm.store import kv
from swarm.store.base import Tx


@dataclass(slots=True)
class Period:
    """A span of `per` seconds. It starts with the first message after the previous period has ended."""

    key: str
    subject: str | None  # `None`: all the trigger's
    most: int | None
    began: float
    runs: int = 0
    dropped: int = 0

    @property
    def is_full(self) -> bool:
        return self.most is not None and self.runs >= self.most

    async def save(self, tx: Tx) -> None:
        if self.subject is None and self.runs + self.dropped == 1:
            await _forget_quiet_subjects(tx, self.key)
        await kv.put(tx, self.key, (self.began, self.runs, self.dropped))


async def overall(tx: Tx, agent: str, name: str, trigger: Trigger) -> Period:
    return await _current(tx, f"trigger:{agent}:{name}", None, trigger.most_runs, trigger.per)


async def bounding(tx: Tx, agent: str, name: str, trigger: Trigger, subject: str) -> list[Period]:
    """The periods in which a run for this subject counts, the narrowest first."""
    whole = await overall(tx, agent, name, trigger)
    if trigger.max_runs_per_subject is None:
        return [whole]
    return [await _current(tx, f"{whole.key}:{subject}", subject, trigger.max_runs_per_subject, trigger.per), whole]


async def count_run(tx: Tx, periods: list[Period]) -> None:
    for period in periods:
        period.runs += 1
        await period.save(tx)


async def _current(tx: Tx, key: str, subject: str | None, most: int | None, per: float) -> Period:
    period = Period(key, subject, most, *(await kv.get(tx, key) or [0]))
    return period if period.began <= tx.now < period.began + per else Period(key, subject, most, tx.now)


async def _forget_quiet_subjects(tx: Tx, key: str) -> None:
    """Publishers can invent subjects without end, so drop the counts that predate the trigger's previous period."""
    if last := await kv.get(tx, key):
        for name, value in await tx.all("SELECT * FROM facts WHERE name > ? AND name < ?", f"{key}:", f"{key};"):
            if orjson.loads(value)[0] < last[0]:
                await kv.forget(tx, name)
