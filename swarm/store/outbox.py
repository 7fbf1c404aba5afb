"""What has yet to be sent. A row is added in the transaction that causes it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from swarm.config.targets import Target
from swarm.store import keys
from swarm.store.base import Tx, concurrent, marks, within_tree

_UNDER = "substr(address, 1, ?) = ?"


class Destination(NamedTuple):
    lane: str  # names the sender: "result", "task", "subject", "alert", ...
    address: str = ""  # messages to one address in one lane keep their order


@dataclass(frozen=True, slots=True)
class OutboxMessage:
    id: int
    lane: str
    address: str
    kind: str  # what the payload is: a "result" or a "task" as JSON, or "text"
    payload: bytes
    created: float
    attempts: int


def destinations(targets: Iterable[Target]) -> list[Destination]:
    """Where the targets that `agents.yaml` names lead."""
    return [
        Destination(*target.split(":", 1)) if ":" in target else Destination("subject", target) for target in targets
    ]


@within_tree
async def add(tx: Tx, to: Destination, kind: str, payload: bytes, author: str | None = None) -> None:
    sql = "INSERT INTO outbox (lane, address, kind, payload, created, author) VALUES (?, ?, ?, ?, ?, ?)"
    await tx.run(sql, *to, kind, payload, tx.now, author)
    tx.signal("outbox", to.lane)


async def listeners(tx: Tx, run: str) -> list[Destination]:
    """Where a run's results go, besides its result subject."""
    sql = "SELECT lane, address FROM listeners WHERE run = ? ORDER BY lane, address"
    return [Destination(*row) for row in await tx.all(sql, run)]


async def alert(tx: Tx, topic: str, text: str) -> None:
    """Tell the operator."""
    await add(tx, Destination("alert", topic), "text", text.encode())


async def due(
    tx: Tx, lane: str, limit: int, busy: Sequence[str] = (), worker: str | None = None, under: str = ""
) -> list[OutboxMessage]:
    """The oldest messages of a lane whose addresses start with `under`, unless the address is busy or backing off.

    For a `worker`, an address is also busy while another worker is sending to it.
    """
    not_busy = f"AND address NOT IN ({marks(busy)})" if busy else ""
    not_taken = "AND address NOT IN (SELECT address FROM outbox WHERE lane = ? AND worker <> ?)" if worker else ""
    taker = (lane, worker) if worker else ()
    sql = f"""SELECT id, lane, address, kind, payload, created, attempts FROM outbox
              WHERE lane = ? AND {_UNDER} {not_busy} {not_taken} AND address NOT IN
                  (SELECT address FROM outbox WHERE lane = ? AND not_before > 0 AND not_before > ?)
              ORDER BY id LIMIT ?"""
    rows = await tx.all(sql, lane, len(under), under, *busy, *taker, lane, tx.now, limit)
    return [OutboxMessage(*row) for row in rows]


@concurrent("outbox")
async def take(tx: Tx, lane: str, limit: int, busy: Sequence[str], worker: str, under: str = "") -> list[OutboxMessage]:
    """The messages that are due, which only this worker may send from now on. A retired worker gets none."""
    await tx.lock(keys.sender(lane, worker))
    if not await tx.value("SELECT 1 FROM workers WHERE id = ?", worker):
        return []
    while wanted := {keys.address(lane, m.address): m.address for m in await due(tx, lane, limit, busy, worker, under)}:
        if locked := {wanted[key] for key in await tx.try_lock(*wanted)}:
            # Read again: another worker may have taken some before they were locked.
            messages = [each for each in await due(tx, lane, limit, busy, worker, under) if each.address in locked]
            await tx.many("UPDATE outbox SET worker = ? WHERE id = ?", [(worker, each.id) for each in messages])
            return messages
        busy = [*busy, *wanted.values()]
    return []


@concurrent("outbox")
async def put_back(tx: Tx, worker: str, lane: str | None = None, address: str | None = None, under: str = "") -> None:
    """Let others send what a worker has taken: all of it, or that of one lane or some of its addresses."""
    await tx.lock(keys.sender(lane, worker))
    sql = f"""UPDATE outbox SET worker = NULL WHERE worker = ?
              AND lane = coalesce(?, lane) AND address = coalesce(?, address) AND {_UNDER} RETURNING lane"""
    for (each,) in await tx.all(sql, worker, lane, address, len(under), under):
        tx.signal("outbox", each)


@concurrent("outbox")
async def remove(tx: Tx, ids: list[int]) -> None:
    await tx.run(f"DELETE FROM outbox WHERE id IN ({marks(ids)})", *ids)


@concurrent("outbox")
async def postpone(tx: Tx, id: int, seconds: float) -> None:
    await tx.run("UPDATE outbox SET attempts = attempts + 1, not_before = ? WHERE id = ?", tx.now + seconds, id)


async def retry_now(tx: Tx) -> None:
    """End every back-off."""
    rows = await tx.all("UPDATE outbox SET not_before = 0 WHERE not_before > 0 RETURNING lane")
    for lane in {row["lane"] for row in rows}:
        tx.signal("outbox", lane)
