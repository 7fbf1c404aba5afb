"""Why runs wait. A parked run says so itself, and for those in line each worker reports what its last claim found."""

from collections.abc import Mapping
from dataclasses import dataclass

import orjson

from swarm.core.text import Json
from swarm.core.turns import Line
from swarm.core.waits import DESCRIPTIONS, Hold, Wait
from swarm.store import queue
from swarm.store.base import Row, Tx

COLUMNS = (*Line._fields, "hold", "pinned", "wake_at")  # of a run, from which its reason follows
_MOST_NAMES = 10  # of signals: each run may wait for one of its own
_WORTH_TELLING = 2.0  # seconds. A shorter wait would have every claim write a new time


async def report(tx: Tx, worker: str, holds: Mapping[Line, Hold]) -> None:
    def until(hold: Hold) -> int | None:
        return round(tx.now + hold.seconds) if hold.seconds and hold.seconds >= _WORTH_TELLING else None

    text = orjson.dumps([(line.key, hold.reason, hold.detail, until(hold)) for line, hold in holds.items()]).decode()
    await tx.run("UPDATE workers SET holds = ? WHERE id = ? AND holds <> ?", text, worker, text)


@dataclass(frozen=True, slots=True)
class Reasons:
    by_line: dict[str, Json]
    served: set[str]  # agents

    def of(self, run: Row) -> Json | None:
        """In the shape of `WaitingFor`."""
        if run["ready"] is not None:
            if reported := self.by_line.get(Line(*(run[column] for column in Line._fields)).key):
                return reported
            return _waiting(Wait.SLOT if run["agent"] in self.served or run["pinned"] else Wait.WORKER, None)
        return _waiting(run["hold"], run["wake_at"]) if run["hold"] else None

    async def in_full(self, tx: Tx, run: Row) -> Json | None:
        """With the names of the signals."""
        return (why := self.of(run)) and why | await _signals(tx, why, "r.id = ?", run["id"])


async def reasons(tx: Tx) -> Reasons:
    workers = await tx.all("SELECT agents, holds, slots FROM workers WHERE lease IS NULL OR seen + lease >= ?", tx.now)
    by_line = {
        line: {"reason": reason, "detail": detail, "until": until}
        for worker in workers
        for line, reason, detail, until in orjson.loads(worker["holds"])
    }
    return Reasons(by_line, {agent for each in workers if each["slots"] for agent in orjson.loads(each["agents"])})


async def summary(tx: Tx) -> list[Json]:
    """How many runs of each agent wait for what, the most first. `until` is the earliest."""
    known = await reasons(tx)
    sql = f"""SELECT {queue.LINE}, hold, pinned, min(wake_at) AS wake_at, count(*) AS runs FROM runs
              WHERE status IN ('queued', 'waiting') GROUP BY {queue.LINE}, hold, pinned ORDER BY min(wake_at)"""
    groups: dict[tuple[str, str], Json] = {}
    for row in await tx.all(sql):
        if why := known.of(row):
            group = groups.setdefault((row["agent"], why["detail"]), {"agent": row["agent"], **why, "runs": 0})
            group["runs"] += row["runs"]
    for group in groups.values():
        group |= await _signals(tx, group, "r.agent = ?", group["agent"])
    return sorted(groups.values(), key=lambda group: -group["runs"])


async def _signals(tx: Tx, why: Json, condition: str, value: str) -> Json:
    if why["reason"] != Wait.SIGNAL:
        return {}
    sql = f"""SELECT DISTINCT w.name FROM waits w JOIN runs r ON r.id = w.run AND r.resumes = w.resumes
              WHERE {condition} AND r.hold = ? AND r.finished IS NULL AND w.name IS NOT NULL ORDER BY w.name LIMIT ?"""
    names = [row["name"] for row in await tx.all(sql, value, Wait.SIGNAL.value, _MOST_NAMES + 1)]
    listed = ", ".join(names[:_MOST_NAMES]) + (" and others" if names[_MOST_NAMES:] else "")
    return {"detail": f"the signal{'s' if names[1:] else ''} {listed}", "signals": names[:_MOST_NAMES]} if names else {}


def _waiting(reason: Wait, until: float | None) -> Json:
    return {"reason": str(reason), "detail": DESCRIPTIONS.get(reason, str(reason)), "until": until}
