"""The store operations by which a slot becomes a run. Only `claim` and `resume` advance a schedule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from swarm.core.errors import Conflict
from swarm.core.task import Budget, Task
from swarm.core.timetable import Once, first_slot, iso, latest_slot
from swarm.daemon.intake import Intake
from swarm.features.schedules import outcomes, queries
from swarm.features.schedules.jobs import Job, job_of
from swarm.features.schedules.queries import State
from swarm.store import endings, outbox
from swarm.store.base import Tx, concurrent

_LATE_SECONDS = 60  # a slot that is claimed later than this was missed, as when the host slept
_TOLERATED_SECONDS = 60  # a clock that is set back by less is waited for


@dataclass(frozen=True, slots=True)
class Work:
    prompt: str
    checked: str | None = None  # a digest of what the check printed


@dataclass(frozen=True, slots=True)
class Skip:
    reason: str
    all_clear: bool = False  # the check found nothing, so whatever it finds next is news


@dataclass(frozen=True, slots=True)
class Broken:
    """The task could not be put together."""

    reason: str


Action = Work | Skip | Broken


async def register(tx: Tx, job: Job) -> State:
    """Where a job stands. Its slots start from now if it is new or its timing has changed."""
    state = await queries.find(tx, job.name) or State(job.name, job.agent, None, None, tx.now, None)
    if (state.timing, state.agent) != (job.timing, job.agent):
        if state.timing != job.timing:
            state.next_at = first_slot(job.settings.timetable, tx.now)
        state.timing, state.agent = job.timing, job.agent
        await queries.save(tx, state)
    return state


async def declare(tx: Tx, agents: Sequence[str], jobs: dict[str, Job]) -> None:
    """Make the store agree with a configuration, for its agents alone: other hosts may serve others."""
    for state in await queries.of_agents(tx, agents):
        if state.job is None and state.timing and state.name not in jobs:
            state.timing = state.next_at = None
            await queries.save(tx, state)
        elif job := job_of(state, jobs):
            await _rewind(tx, job, state)
    for job in jobs.values():
        await register(tx, job)


@concurrent(queries.TRACK)
async def claim(tx: Tx, intake: Intake, job: Job, due: float, action: Action, seen: float, up_since: float) -> None:
    """Take the slots from `due` until `seen`, and admit at most one run for them. Whoever comes second finds none."""
    settings = job.settings
    state = await outcomes.settle(tx, job.name, settings)  # which locks the schedule
    if state.paused or (state.next_at, state.timing) != (due, job.timing):
        return
    slot = latest_slot(settings.timetable, due, max(due, min(seen, tx.now)))  # hosts' clocks differ
    state.next_at = settings.timetable.after(slot)
    if slot > due:
        await queries.record(tx, job.name, due, "skipped", f"missed, as was any before {iso(slot, settings.zone)}")
    if settings.missed == "skip" and slot < max(up_since, seen - _LATE_SECONDS):
        action = Skip("missed")
    elif tx.now < state.not_before:
        action = Skip(f"backing off until {iso(state.not_before, settings.zone)}, after {state.failures} failures")
    await _apply(tx, intake, job, state, slot, job.run_id(slot), action)


async def run_now(tx: Tx, intake: Intake, job: Job, run: str, action: Action) -> None:
    """A run outside the timetable, even of a schedule that is paused or backing off."""
    await register(tx, job)
    state = await outcomes.settle(tx, job.name, job.settings)
    if why_not := await _apply(tx, intake, job, state, tx.now, run, action):
        raise Conflict(f"{job.name} was not run: {why_not}.")


async def end_unreadable(tx: Tx, name: str) -> None:
    if (state := await queries.find(tx, name)) and state.next_at:
        await queries.record(tx, name, state.next_at, "failed", "the stored job cannot be read")
        await outbox.alert(tx, f"schedule:{name}", f"The stored {name} of {state.agent} cannot be read. It is over.")
        await queries.end(tx, name)


async def pause(tx: Tx, job: Job) -> State:
    state = await register(tx, job)
    state.paused = state.paused or "by hand"
    await queries.save(tx, state)
    return state


async def resume(tx: Tx, job: Job) -> State:
    """End a pause and any back-off. The slots that passed meanwhile are skipped, but a one-off still runs."""
    await register(tx, job)
    state = await outcomes.settle(tx, job.name, job.settings)
    timetable, due = job.settings.timetable, state.next_at
    if state.paused and due is not None and due <= tx.now and not isinstance(timetable, Once):
        await queries.record(tx, job.name, due, "skipped", f"paused until {iso(tx.now, job.settings.zone)}")
        state.next_at = timetable.after(latest_slot(timetable, due, tx.now))
    state.paused, state.failures, state.not_before = None, 0, 0.0
    await queries.save(tx, state)
    return state


async def _rewind(tx: Tx, job: Job, state: State) -> None:
    """After the clock is set back, a schedule does not wait for the slot that the wrong time had reached."""
    latest = first_slot(job.settings.timetable, tx.now + _TOLERATED_SECONDS)
    if state.next_at and latest and state.next_at > latest:
        state.next_at, state.not_before = first_slot(job.settings.timetable, tx.now), 0.0
        await queries.save(tx, state)


async def _apply(tx: Tx, intake: Intake, job: Job, state: State, slot: float, run: str, action: Action) -> str | None:
    """Record the tick, and say why if it made no run."""
    if isinstance(action, Work):
        action = await _reason_to_skip(tx, job, state, run, action) or action
    match action:
        case Work():
            await _admit(tx, intake, job, state, slot, run, action)
        case Skip():
            await queries.record(tx, job.name, slot, "skipped", action.reason)
            state.checked = None if action.all_clear else state.checked
        case Broken():
            await queries.record(tx, job.name, slot, "failed", action.reason)
            await outcomes.count_failure(tx, state, job.settings.failures, action.reason)
    await queries.trim_history(tx, job.name, job.settings.history)
    await queries.save(tx, state)
    return None if isinstance(action, Work) else action.reason


async def _reason_to_skip(tx: Tx, job: Job, state: State, run: str, work: Work) -> Skip | None:
    earlier, settings = await queries.open_runs(tx, job.name), job.settings
    if work.checked and work.checked == state.checked:
        return Skip("nothing changed")
    if earlier and settings.overlap == "skip":
        return Skip(f"run {earlier[0]} has not ended")
    if settings.overlap == "queue" and len(earlier) > settings.max_queued:
        return Skip(f"too many runs wait: max_queued is {settings.max_queued}")
    if await queries.is_taken(tx, run):
        return Skip(f"there is already a run {run}")
    return None


async def _admit(tx: Tx, intake: Intake, job: Job, state: State, slot: float, run: str, work: Work) -> None:
    settings, prompt, origin = job.settings, work.prompt, job.origin
    if settings.overlap == "replace":
        for earlier in await queries.open_runs(tx, job.name):
            await endings.cancel(tx, earlier, f"replaced by {run}")
    if state.report and state.reported:
        when = iso(state.reported, settings.zone)
        prompt += f"\n\nYou reported this at {when}. Do not raise it again unless it has changed:\n{state.report}"
        origin = replace(origin, untrusted=state.report_sources.split())
    budget = Budget(**settings.budget.model_dump())
    task = Task(
        id=run, prompt=prompt, session=f"swarm:{run}", budget=budget, tools=job.tools, **settings.task_fields(tx.now)
    )
    user = job.origin.user if state.job else settings.user or await intake.user_for(tx, job.deliver)
    behind = bool(await queries.open_runs(tx, job.name))
    # `overlap` bounds what one schedule adds to the queue, so a full queue need not cost it a slot.
    await intake.admit(tx, job.agent, task, replace(origin, user=user), job.deliver, own_session=True, bounded=False)
    await queries.record_run(tx, job.name, slot, run, work.checked, behind=behind)
