"""A step: everything that a run has done since its last commit, written whole or not at all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from swarm.core.budget import Cap, Verdict, Wanted
from swarm.core.entries import Ended, Entry, Tokens
from swarm.store import endings, inbox, journal, ledger, results, turns
from swarm.store.base import Bound, Row, Tx
from swarm.store.leases import Lease

_FENCED = """spent_seconds = spent_seconds + ? WHERE id = ? AND epoch = ? RETURNING
    id, agent, root, depth, children, cancel, unread, suspect, recoveries, spent_iterations, spent_tokens, spent_cost"""
_PLAIN_STEP = f"UPDATE runs SET {_FENCED}"
_SETTLING_STEP = f"UPDATE runs SET {ledger.SETTLE}, {_FENCED}"


class Stale(Exception):
    """The lease has passed to another worker. Nothing was written."""


@dataclass(frozen=True, slots=True)
class Reserve:
    wanted: Wanted
    caps: Sequence[Cap]
    seal: bool = False  # this is the run's last call


@dataclass(frozen=True, slots=True)
class Park:
    """Give up the worker's slot until the inbox has something, or for a time."""

    hold: str
    seconds: float | None = None
    queued: bool = False  # it has done nothing yet, so it shows as queued


@dataclass(slots=True)
class Step:
    entries: list[journal.Encoded] = field(default_factory=list)
    effects: list[Bound] = field(default_factory=list)
    used: Tokens | None = None  # settles the open reservation
    iterations: int = 0
    seconds: float = 0.0
    progress: bool = False  # a tool ran to its end, so this run is not what crashes the daemon
    shares_caps: bool = False
    mask: Callable[[str], str] = str  # for mail, as whoever sent it may not have known the secrets


@dataclass(slots=True)
class Committed:
    """`then` was not carried out if there is mail or a cancel: the run must see those first."""

    mail: Sequence[Entry] = ()
    cancel: str | None = None
    verdict: Verdict | None = None
    left: bool = False  # parked or ended: the lease is gone


async def commit(tx: Tx, lease: Lease, step: Step, then: Reserve | Park | Ended | None = None) -> Committed:
    row = await _fence(tx, lease, step)
    if step.entries:
        await journal.append(tx, lease.session_id, lease.id, step.entries)
    if step.progress and row["recoveries"]:
        await _acquit(tx, lease.id)
    if step.effects and not row["cancel"]:
        for effect in step.effects:
            await effect(tx)
        row = await results.find(tx, lease.id)
    if isinstance(then, Ended) and row["cancel"]:
        then = Ended("cancelled", row["cancel"], then.output, "cancelled")
    elif row["unread"]:
        return Committed(await inbox.take(tx, lease.id, lease.session_id, step.mask), row["cancel"])
    elif row["cancel"]:
        return Committed(cancel=row["cancel"])
    match then:
        case Reserve():
            if then.seal:
                await tx.run("UPDATE runs SET sealed = 1 WHERE id = ?", lease.id)
            return Committed(verdict=await ledger.reserve(tx, row, then.wanted, then.caps))
        case Park():
            await _park(tx, lease.id, then)
        case Ended():
            await endings.end(tx, lease.id, then)
    return Committed(left=then is not None)


async def _fence(tx: Tx, lease: Lease, step: Step) -> Row:
    if step.used is None:
        row = await tx.one(_PLAIN_STEP, step.seconds, lease.id, lease.epoch)
    else:
        settlement = ledger.settlement(step.used, step.iterations)
        row = await tx.one(_SETTLING_STEP, *settlement, step.seconds, lease.id, lease.epoch)
    if row is None:
        raise Stale(lease.id)
    if step.used is not None:
        await ledger.book(tx, lease.agent, lease.root_source, step.used, step.iterations)
        if step.shares_caps:
            await turns.wake_held(tx, "reservations")
    return row


async def _acquit(tx: Tx, run: str) -> None:
    await tx.run("UPDATE runs SET recoveries = 0, suspect = 0 WHERE id = ?", run)
    tx.signal("ready")


async def _park(tx: Tx, run: str, park: Park) -> None:
    await ledger.forfeit(tx, await results.find(tx, run))
    await tx.run(
        """UPDATE runs SET status = ?, hold = ?, wake_at = ?, worker = NULL, epoch = epoch + 1,
               recoveries = 0, suspect = 0 WHERE id = ?""",
        "queued" if park.queued else "waiting",
        park.hold,
        None if park.seconds is None else tx.now + park.seconds,
        run,
    )
    tx.signal("ready")
