"""Workers that share a store: their lease renewals, their duties, and each one's share of the work."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import ceil

import orjson

from swarm.core.capacity import Capacity
from swarm.core.entries import Ended
from swarm.core.text import Json
from swarm.store import endings, leases, queue, selection
from swarm.store.base import Tx, concurrent
from swarm.store.leases import Claimed

_WITH_LOAD = "SELECT w.*, (SELECT count(*) FROM runs WHERE worker = w.id) AS runs FROM workers w"
_MOST_COUNTED = 2000  # the most claimable runs that count toward a share


@dataclass(frozen=True, slots=True)
class Offer:
    """What a worker reports each time it renews its lease."""

    lease: float | None
    agents: Sequence[str]
    slots: int


@concurrent("beats")
async def beat(tx: Tx, worker: str, offer: Offer) -> bool:
    """Renew a worker's lease. False if it has been retired."""
    sql = """UPDATE workers SET steady = CASE WHEN seen + lease / 2 < ? THEN ? ELSE steady END,
                 seen = ?, lease = ?, agents = ?, slots = ? WHERE id = ?"""
    agents = orjson.dumps(offer.agents).decode()
    return bool(await tx.run(sql, tx.now, tx.now, tx.now, offer.lease, agents, offer.slots, worker))


async def serving(tx: Tx) -> list[list[str]]:
    """The agents of each worker that takes runs from the queue."""
    rows = await tx.all("SELECT agents FROM workers WHERE slots > 0 AND seen + lease >= ?", tx.now)
    return [orjson.loads(row["agents"]) for row in rows]


@concurrent("beats")
async def retire_silent(tx: Tx, observer: str, most_recoveries: int) -> list[str]:
    """Retire the workers whose leases have run out.

    In an outage of the database everyone is silent. So silence counts only if the observer has been reaching the
    database, without a break, for long enough that the other could have too. If the clock has been set back, a renewal
    that now lies in the future counts as made at this moment, or a dead worker would keep its runs until then.
    """
    sql = "UPDATE workers SET seen = ?, steady = ? WHERE seen > ? + lease / 2 OR steady > ? + lease / 2"
    await tx.run(sql, tx.now, tx.now, tx.now, tx.now)
    sql = """SELECT w.id FROM workers w JOIN workers observer ON observer.id = ?
             WHERE w.seen + w.lease < observer.seen AND observer.steady + w.lease / 2 < observer.seen"""
    silent = [row["id"] for row in await tx.all(sql, observer)]
    for worker in silent:
        tx.lock_store()
        await leases.retire(tx, worker, most_recoveries)
    return silent


async def end_cancelled(tx: Tx) -> None:
    """End the runs that were told to stop and whose worker has fallen silent."""
    sql = """SELECT r.id, r.cancel FROM runs r JOIN workers w ON w.id = r.worker
             WHERE r.cancel IS NOT NULL AND w.seen + w.lease < ? ORDER BY r.seq DESC"""
    for id, reason in await tx.all(sql, tx.now):
        await endings.end(tx, id, Ended.cancelled(reason))


async def is_registered(tx: Tx, worker: str) -> bool:
    return bool(await tx.value("SELECT 1 FROM workers WHERE id = ?", worker))


@concurrent("claims", grouped=False)
async def claim(tx: Tx, worker: str, capacity: Capacity, overdue: Collection[str]) -> tuple[Claimed, set[str]]:
    """`leases.claim`, limited to this worker's share. Also gives the runs that it left to others.

    It goes beyond its share for the `overdue` runs, which it left before and nobody has claimed.
    """
    if not await is_registered(tx, worker):
        return Claimed([], None), set()
    await queue.wake_due(tx)
    room = capacity.slots
    has_choice = room and not capacity.pinned_only
    share, waiting = await _share(tx, worker, capacity.agents, room) if has_choice else (room, set())
    share = min(room, max(share, len(waiting.intersection(overdue))))
    claimed = await leases.claim(tx, worker, replace(capacity, slots=share))
    is_limited = len(claimed.leases) == share < room
    return claimed, waiting - {lease.id for lease in claimed.leases} if is_limited else set()


async def _share(tx: Tx, worker: str, agents: Collection[str], room: int) -> tuple[int, set[str]]:
    """How many runs would leave this worker as busy as those that could take them instead, and which runs wait."""
    live = await tx.all(f"{_WITH_LOAD} WHERE slots > 0 AND (id = ? OR seen + lease / 2 > ?)", worker, tx.now)
    me = next((each for each in live if each["id"] == worker), None)
    if me is None or len(live) == 1:
        return room, set()
    waiting: dict[str, str] = {}  # the agent of each
    most = min(sum(each["slots"] for each in live), _MOST_COUNTED)
    for line in await selection.lines(tx):
        if line.agent in agents:
            waiting |= {run["id"]: line.agent for run in await selection.front(tx, "", line, most - len(waiting))}
    wanted = set(waiting.values())
    able = [each for each in live if each is me or wanted.issubset(orjson.loads(each["agents"]))]
    work = len(waiting) + sum(each["runs"] for each in able)
    share = ceil(work * me["slots"] / sum(each["slots"] for each in able)) - me["runs"]
    return max(share, 0), set(waiting)


async def take_duty(tx: Tx, name: str, worker: str) -> bool:
    """Take a duty if it is free. True if this worker holds it now."""
    if await is_registered(tx, worker):
        await tx.run("INSERT INTO duties VALUES (?, ?) ON CONFLICT DO NOTHING", name, worker)
    return await holder(tx, name) == worker


async def holder(tx: Tx, duty: str) -> str | None:
    worker: str | None = await tx.value("SELECT worker FROM duties WHERE name = ?", duty)
    return worker


async def leave_duty(tx: Tx, name: str, worker: str) -> None:
    if await tx.run("DELETE FROM duties WHERE name = ? AND worker = ?", name, worker):
        tx.signal("duties")


async def listing(tx: Tx) -> list[Json]:
    """The workers whose leases have not run out, oldest first."""
    duties = await tx.all("SELECT name, worker FROM duties ORDER BY name")
    return [
        {name: row[name] for name in ("id", "host", "pid", "joined", "runs", "slots")}
        | {
            "seen": row["seen"] if row["lease"] else tx.now,
            "agents": orjson.loads(row["agents"]),
            "duties": [name for name, worker in duties if worker == row["id"]],
        }
        for row in await tx.all(f"{_WITH_LOAD} WHERE lease IS NULL OR seen + lease >= ? ORDER BY joined", tx.now)
    ]
