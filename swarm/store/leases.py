"""Workers, and the runs that they hold."""

import os
import socket
from dataclasses import dataclass, field

from swarm.core.capacity import Capacity
from swarm.core.entries import Ended
from swarm.core.errors import Damaged
from swarm.core.task import Origin, Task
from swarm.core.turns import Line, Ready
from swarm.core.users import session_name
from swarm.store import endings, journal, keys, kv, ledger, outbox, queue, results, selection, waiting
from swarm.store.base import Row, Tx, concurrent

_LOCKED_SECONDS = 0.05  # until a claim looks again at runs that it found locked


@dataclass(frozen=True, slots=True)
class Lease:
    """A worker's right to one run, for as long as the run's epoch is this one."""

    id: str
    epoch: int
    agent: str
    session: str
    session_id: int
    parent: str | None
    root: str
    root_source: str
    depth: int
    task: Task
    origin: Origin
    seconds: float  # spent so far
    recoveries: int
    resumes: int
    new_session: bool
    priority: int = 0
    came_as: int | None = None  # a `Ready`
    tree_key: str = ""  # what its steps lock

    @property
    def user(self) -> str | None:
        return self.origin.user

    @property
    def has_named_session(self) -> bool:
        """So later runs may follow in it. The name may be the run's own id, as that of an unnamed one is."""
        return self.task.session is not None or self.session != self.id


@dataclass(frozen=True, slots=True)
class Claimed:
    leases: list[Lease]
    next_wake: float | None  # seconds until a run is due, or a line may move
    lines: list[Line] = field(default_factory=list)  # of each lease
    held: bool = False  # runs were left that wait for more than a slot
    overdue: list[str] = field(default_factory=list)  # this worker's runs that are past their deadlines


async def register(tx: Tx, worker: str, lease_seconds: float | None = None) -> None:
    """Register this process as a worker."""
    sql = "INSERT INTO workers (id, host, pid, joined, seen, steady, lease) VALUES (?, ?, ?, ?, ?, ?, ?)"
    await tx.run(sql, worker, socket.gethostname(), os.getpid(), tx.now, tx.now, tx.now, lease_seconds)


async def worker_ids(tx: Tx) -> list[str]:
    return [row["id"] for row in await tx.all("SELECT id FROM workers")]


@concurrent("claims", grouped=False)
async def claim(tx: Tx, worker: str, capacity: Capacity) -> Claimed:
    """Take the runs whose turn it is and that can be served, having ended those that are past their deadlines."""
    overdue, is_done = await endings.end_overdue(tx, worker)
    if not is_done:
        return Claimed([], 0, overdue=overdue)
    await queue.wake_due(tx)
    selected = await selection.select(tx, worker, capacity)
    rows = await tx.each(results.find, [id for id, _ in selected.runs])
    taken = await tx.each(lambda tx, row: _lease(tx, row, worker), rows)
    leases, lines, counted, damaged = [], [], 0, {}
    for (id, line), row, lease in zip(selected.runs, rows, taken, strict=True):
        if isinstance(lease, Damaged):
            tx.lock_store()
            damaged[id] = Ended("failed", str(lease), cause=lease.code)
        else:
            leases.append(lease)
            lines.append(line)
            counted += row["counted"]
    if counted:
        await kv.count(tx, "queued", -counted)
    for id, ending in damaged.items():
        if not await results.is_over(tx, id):  # its parent may have been among them
            await endings.end(tx, id, ending)
        tx.signal("ready")
    await waiting.report(tx, worker, selected.holds)
    if (timer := await queue.next_timer(tx)) is not None and timer <= 0 and not tx.is_alone:
        timer = _LOCKED_SECONDS
    timers = [timer, *(hold.seconds for hold in selected.holds.values())]
    timers.append(_LOCKED_SECONDS if selected.is_partial else None)
    next_wake = min((each for each in timers if each is not None), default=None)
    return Claimed(leases, next_wake, lines, bool(selected.holds), overdue)


async def cancelled(tx: Tx, worker: str) -> list[str]:
    """The runs of this worker that were told to stop."""
    return [row["id"] for row in await tx.all("SELECT id FROM runs WHERE worker = ? AND cancel IS NOT NULL", worker)]


async def pin(tx: Tx, root: str, worker: str) -> None:
    """Pin a tree to one worker, unless it is pinned already."""
    await tx.run("UPDATE runs SET pinned = ? WHERE root = ? AND finished IS NULL AND pinned IS NULL", worker, root)
    tx.signal("ready")


async def retire(tx: Tx, worker: str, most_recoveries: int | None = None) -> None:
    """Take back all that a worker holds. If it crashed, give the limit on recoveries; a clean stop does not count."""
    for (id,) in await tx.all("SELECT id FROM runs WHERE worker = ? ORDER BY seq DESC", worker):
        row = await results.find(tx, id)
        if ending := _forced_ending(row, most_recoveries):
            await endings.end(tx, id, ending)
        else:
            await _requeue(tx, row, most_recoveries)
    for row in await tx.all("SELECT * FROM runs WHERE pinned = ? AND finished IS NOT NULL", worker):
        await ledger.forfeit(tx, row)  # of a call that it was making for a run that had ended
    await tx.run("UPDATE runs SET pinned = NULL WHERE pinned = ?", worker)
    await tx.run("DELETE FROM workers WHERE id = ?", worker)
    await outbox.put_back(tx, worker)
    if await tx.run("DELETE FROM duties WHERE worker = ?", worker):
        tx.signal("duties")
    tx.signal("ready")


def _forced_ending(row: Row, most_recoveries: int | None) -> Ended | None:
    if row["cancel"]:
        return Ended.cancelled(row["cancel"])
    if most_recoveries is not None and row["quarantined"]:
        reason = f"swarm went down {row['recoveries'] + 1} times in one step of this run (limits.recoveries)"
        return Ended("failed", reason, cause="limits.recoveries")
    return None


async def _requeue(tx: Tx, row: Row, most_recoveries: int | None) -> None:
    await ledger.forfeit(tx, row)
    recoveries = row["recoveries"] + (most_recoveries is not None)
    quarantined = row["quarantined"] if most_recoveries is None else int(recoveries >= most_recoveries)
    sql = """UPDATE runs SET status = 'queued', worker = NULL, epoch = epoch + 1, recoveries = ?,
                 quarantined = ?, ready = ? WHERE id = ?"""
    await tx.run(sql, recoveries, quarantined, Ready.QUARANTINED if quarantined else Ready.WOKEN, row["id"])


async def _lease(tx: Tx, row: Row, worker: str) -> Lease | Damaged:
    try:
        lease = await lease_of(tx, row)
    except Damaged as error:
        return error
    sql = """UPDATE runs SET status = 'running', worker = ?, epoch = epoch + 1, ready = NULL, hold = NULL,
                 wake_at = NULL, counted = 0, placed = 1, started = coalesce(started, ?) WHERE id = ?"""
    await tx.run(sql, worker, tx.now, row["id"])
    return lease


async def lease_of(tx: Tx, row: Row) -> Lease:
    """From the run's row as it was before the claim."""
    known = await journal.session_id(tx, row["agent"], row["session"])
    task, origin = await results.task_of(tx, row["id"])
    top = await results.find(tx, row["root"]) if row["depth"] else row
    return Lease(
        id=row["id"],
        epoch=row["epoch"] + 1,
        agent=row["agent"],
        session=session_name(row["session"]),
        session_id=known or await journal.start_session(tx, row["agent"], row["session"]),
        parent=row["parent"],
        root=row["root"],
        root_source=top["source"],
        depth=row["depth"],
        task=task,
        origin=origin,
        seconds=row["spent_seconds"],
        recoveries=row["recoveries"],
        resumes=row["resumes"],
        new_session=known is None,
        priority=row["priority"],
        came_as=row["ready"],
        tree_key=keys.tree(top["agent"], top["session"]),
    )
