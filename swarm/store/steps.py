"""A step: everything that a run has done since its last commit, written whole or not at all."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from swarm.core.budget import Cap, Granted, Verdict, Wanted
from swarm.core.entries import Ended, Entry, Tokens
from swarm.core.text import Json
from swarm.core.turns import Ready
from swarm.core.waits import AT_CAP, Wait
from swarm.store import endings, inbox, journal, keys, ledger, queue, results, user_queue, warnings
from swarm.store.base import Bound, Row, Tx, concurrent
from swarm.store.leases import Lease

TRACK = "steps"
_FENCED = """spent_seconds = spent_seconds + ? WHERE id = ? AND epoch = ? RETURNING
    id, agent, root, depth, children, cancel, unread, recoveries, spent_iterations, spent_tokens, spent_cost"""
_UNSPENDING_STEP = f"UPDATE runs SET {_FENCED}"
_SETTLING_STEP = f"UPDATE runs SET {ledger.SETTLE}, {_FENCED}"
_IF_CALM = """spent_seconds = spent_seconds + ?
    WHERE id = ? AND epoch = ? AND cancel IS NULL AND unread = 0 AND recoveries = 0"""
_CALM_SETTLING = f"UPDATE runs SET {ledger.SETTLE}, {_IF_CALM}"
_CALM_RESERVING = f"""UPDATE runs SET {ledger.SPEND}, {ledger.RESERVE}, {_IF_CALM}
    AND children = 0 AND spent_iterations <= ? AND spent_tokens <= ? AND spent_cost <= ?"""
_AT_A_CAP = (*AT_CAP.values(), Wait.USER_CAP)
_AT_WORK = (Wait.CHILD, Wait.STEPS, Wait.RESERVATIONS, Wait.RESTART)  # these count toward an agent's `concurrent`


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

    hold: Wait
    seconds: float | None = None
    queued: bool = False  # it has done nothing yet, so it shows as queued
    reason: str = ""  # for people, where `hold` does not say it all
    until: float | None = None  # by the store's clock, in place of `seconds`
    line: str | None = None  # stand in line for this model, or with '' the agent's own, until a call can be made
    holds_user: Wait | None = None  # why its user's tasks in line must wait too
    alarm: Bound | None = None  # reads in the tree a further time at which to wake, after the step's effects


@dataclass(slots=True)
class Step:
    entries: list[journal.Encoded] = field(default_factory=list)
    effects: list[Bound] = field(default_factory=list)
    warnings: list[Json] = field(default_factory=list)  # unlike effects, they are stored after a cancel too
    used: Tokens | None = None  # settles the open reservation
    iterations: int = 0
    seconds: float = 0.0
    progress: bool = False  # a tool ran to its end, so this run is not what crashes the daemon
    shares_caps: bool = False
    fit: Callable[[Entry], Entry] | None = None  # see `inbox.take`


@dataclass(slots=True)
class Committed:
    """`then` was not carried out if there are inbox entries or a cancel: the run must see those first."""

    inbox: Sequence[Entry] = ()
    cancel: str | None = None
    verdict: Verdict | None = None
    left: bool = False  # parked or ended: the lease is gone
    at: float = 0.0  # the store's time of the verdict


@concurrent(TRACK)
async def commit(tx: Tx, lease: Lease, step: Step, then: Reserve | Park | Ended | None = None) -> Committed:
    """The usual step takes a shortcut, which must do the same as `decide`. PostgreSQL's is in `pg.plain_steps`."""
    if tx.dialect == "sqlite" and (done := await _commit_if_calm(tx, lease, step, then)):
        return done
    return await decide(tx, lease, step, then)


async def decide(tx: Tx, lease: Lease, step: Step, then: Reserve | Park | Ended | None) -> Committed:
    if not tx.is_alone:
        await _lock(tx, lease, step, then.caps if isinstance(then, Reserve) else ())
    row = await _fence(tx, lease, step)
    if step.entries:
        await journal.append(tx, lease.session_id, lease.id, step.entries)
    for warning in step.warnings:
        await warnings.add(tx, warning)
    if step.progress and row["recoveries"]:
        await _clear_crashes(tx, lease.id)
    if step.effects and not row["cancel"]:
        for effect in step.effects:
            await effect(tx)
        row = await results.find(tx, lease.id)
    if isinstance(then, Ended) and row["cancel"]:
        then = Ended.cancelled(row["cancel"], then.output)
    elif row["unread"]:
        return Committed(await inbox.take(tx, lease.id, lease.session_id, step.fit), row["cancel"])
    elif row["cancel"]:
        return Committed(cancel=row["cancel"])
    match then:
        case Reserve():
            if then.seal:
                await endings.seal(tx, lease.id)
            return Committed(verdict=await ledger.reserve(tx, row, then.wanted, then.caps), at=tx.now)
        case Park():
            await _park(tx, lease, then)
        case Ended():
            await endings.end(tx, lease.id, then)
    return Committed(left=then is not None)


async def commit_after_end(tx: Tx, lease: Lease, worker: str, step: Step, then: Reserve | None) -> Committed:
    """For a run that has ended, only the spending counts. A call that a crash cut short is charged in full."""
    row = await results.find(tx, lease.id)
    await (ledger.charge(tx, row, step.used) if step.used else ledger.forfeit(tx, row))
    if step.shares_caps:
        await _offer_room(tx, lease)
    verdict = await ledger.reserve(tx, await results.find(tx, lease.id), then.wanted, then.caps) if then else None
    await tx.run("UPDATE runs SET pinned = ? WHERE id = ?", worker if isinstance(verdict, Granted) else None, lease.id)
    return Committed(verdict=verdict)


async def _commit_if_calm(tx: Tx, lease: Lease, step: Step, then: Reserve | Park | Ended | None) -> Committed | None:
    """Write a step that only adds entries, settles and reserves, and read nothing. `None` if it needs a decision."""
    if step.effects or step.warnings or step.shares_caps:
        return None
    spent = ledger.settlement(step.used or Tokens(), step.iterations)
    fence = step.seconds, lease.id, lease.epoch
    if then is None and step.used:
        done, is_calm = Committed(), await tx.run(_CALM_SETTLING, *spent, *fence)
    elif isinstance(then, Reserve) and not (then.seal or lease.depth) and (most := _most_spent(step, then)):
        reserved = ledger.reservation(then.wanted, then.wanted.output)
        done = Committed(verdict=Granted(then.wanted.output), at=tx.now)
        is_calm = await tx.run(_CALM_RESERVING, *spent, *reserved, *fence, *most)
    else:
        return None
    if not is_calm:
        return None
    if step.used:
        await ledger.book(tx, lease.agent, lease.root_source, step.used, step.iterations, lease.user)
    await journal.append(tx, lease.session_id, lease.id, step.entries)
    return done


def _most_spent(step: Step, then: Reserve) -> list[float] | None:
    """The iterations, tokens and cost that a lone run may have spent before a step, for the call to fit in full."""
    most = {"iterations": math.inf, "tokens": math.inf, "cost": math.inf}
    for cap in then.caps:
        if cap.renews:
            return None
        most[cap.measure] = min(most[cap.measure], cap.limit)
    used, wanted = step.used or Tokens(), then.wanted
    return [
        most["iterations"] - step.iterations - wanted.iteration,
        most["tokens"] - used.input - used.output - wanted.input - wanted.output,
        most["cost"] - (used.cost or 0) - wanted.cost(wanted.output),
    ]


async def _lock(tx: Tx, lease: Lease, step: Step, caps: Sequence[Cap]) -> None:
    if not all(getattr(effect, "is_within_tree", False) for effect in step.effects):
        tx.lock_store()
    await tx.lock(lease.tree_key, *keys.caps(lease.agent, caps))


async def _fence(tx: Tx, lease: Lease, step: Step) -> Row:
    """Record what the step spent, provided that the lease's epoch is still the run's."""
    if step.used is None:
        row = await tx.one(_UNSPENDING_STEP, step.seconds, lease.id, lease.epoch)
    else:
        settlement = ledger.settlement(step.used, step.iterations)
        row = await tx.one(_SETTLING_STEP, *settlement, step.seconds, lease.id, lease.epoch)
    if row is None:
        raise Stale(lease.id)
    if step.used is not None:
        await ledger.book(tx, lease.agent, lease.root_source, step.used, step.iterations, lease.user)
        if step.shares_caps:
            await _offer_room(tx, lease)
    return row


async def _offer_room(tx: Tx, lease: Lease) -> None:
    """Offer what a settlement has freed to the runs of its tree, and to those in line under a daily or monthly cap."""
    await queue.wake(tx, f"root = ? AND hold = '{Wait.RESERVATIONS}' AND ready IS NULL", lease.root)
    tx.signal("settled")


async def _clear_crashes(tx: Tx, run: str) -> None:
    await tx.run("UPDATE runs SET recoveries = 0, quarantined = 0 WHERE id = ?", run)
    tx.signal("ready")


async def _park(tx: Tx, lease: Lease, park: Park) -> None:
    await ledger.forfeit(tx, await results.find(tx, run := lease.id))
    sql = """UPDATE runs SET status = ?, hold = ?, wake_at = ?, worker = NULL, epoch = epoch + 1,
                 recoveries = 0, quarantined = 0, ready = ?, model = coalesce(?, model),
                 placed = CASE WHEN depth > 0 THEN 1 ELSE ? END WHERE id = ?"""
    wake_at = park.until if park.seconds is None else tx.now + park.seconds
    if park.alarm and (due := await park.alarm(tx)) is not None:
        wake_at = min(due, wake_at or due)
    ready = None if park.line is None else Ready.NEW if park.queued else Ready.PARKED
    is_at_work = park.hold in _AT_WORK or ready is Ready.PARKED
    status = "queued" if park.queued else "waiting"
    await tx.run(sql, status, park.hold, wake_at, ready, park.line, int(is_at_work), run)
    if park.hold in _AT_A_CAP or ready is Ready.NEW:
        await queue.count_in(tx, run)
    if lease.user and not is_at_work:
        await user_queue.let_in(tx, lease.agent, lease.user)
    if lease.user and park.holds_user:
        await user_queue.hold(tx, lease.agent, lease.user, park.holds_user, park.until)
    tx.signal("ready")
