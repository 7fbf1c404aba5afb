"""The `schedule` tool: an agent's own reminders and jobs."""

import hashlib
import re
import time
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from swarm.agent.act import RunContext
from swarm.agent.run import Run
from swarm.config.schedules import Interval, Schedule, Timed
from swarm.core.errors import ToolError
from swarm.core.task import Origin, make_task
from swarm.core.text import excerpt
from swarm.core.timetable import first_slot, iso, slots
from swarm.features.schedules import queries
from swarm.features.schedules.jobs import SOURCES, Job, job_of
from swarm.features.schedules.queries import State
from swarm.store import outbox
from swarm.store.base import Tx
from swarm.tools.context import lasting_key
from swarm.tools.registry import tool

_SLOTS_COMPARED = 100
_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::00)?")


async def _schedule(
    context: RunContext,
    action: Literal["set", "list", "cancel"],
    prompt: str | None = None,
    after: str | None = None,
    at: str | None = None,
    every: str | None = None,
    cron: str | None = None,
    timezone: str | None = None,
    id: str | None = None,
) -> Any:
    """Set, list or cancel your own reminders and recurring jobs. `set` takes a prompt and one of the four times.

    Args:
        prompt: Your task when the time comes. You will not see this conversation, so say all that you will need.
        after: Once, after this long, such as 20m or 2h.
        at: Once, at this ISO time.
        every: Repeatedly, at an interval such as 30m or 1d.
        cron: Repeatedly at a time of day, by five cron fields, such as 30 18 * * *.
        timezone: An IANA name, for `at` and `cron`. By default the user's.
        id: The job to cancel.
    """
    run = context.run
    agent, names = run.lease.agent, run.config.names_of(run.lease.user)
    match action:
        case "set":
            times = {"after": after, "at": at, "every": every, "cron": cron}
            key = hashlib.sha256(lasting_key(context).encode()).hexdigest()
            return await _set(run, f"job:{key[:12]}", prompt, times, timezone)
        case "list":
            own = [each for each in await run.store.read(_own_jobs, agent, names) if each[0].next_at]
            run.mark_untrusted((source for _, job in own for source in job.origin.untrusted), "the prompt of a job")
            return [_describe(*each) for each in own] or "You have no reminders or jobs."
        case "cancel":
            await run.store.write(_cancel, agent, names, id or "", retry=True)
            return f"{id} will not run again."


schedule = replace(
    tool(name="schedule", effect="idempotent")(_schedule),
    guidance="Reminders: for anything at a later time or at regular times, call `schedule`. To snooze, set another.",
)


def restrict(run: Run) -> None:
    """Work that nobody watches could multiply itself, so it gets the tool only where that is allowed."""
    allowed = run.agent.schedule
    if run.lease.parent and not allowed.children:
        run.withhold("schedule", "schedule.children is false")
    if run.lease.root_source.startswith(SOURCES) and not allowed.scheduled_runs:
        run.withhold("schedule", "schedule.scheduled_runs is false")


async def _set(run: Run, name: str, prompt: str | None, times: dict[str, Any], zone: str | None) -> dict[str, Any]:
    if not prompt or len(given := {key: value for key, value in times.items() if value}) != 1:
        raise ToolError(f"`set` needs a `prompt` and exactly one of {', '.join(times)}.")
    if clock := _TIME_OF_DAY.fullmatch(*given.values()):
        daily = f"{int(clock[2])} {int(clock[1])} * * *"
        raise ToolError(f'{clock[0]} names no day. For every day, give `cron` "{daily}". For once, give `at` a date.')
    lease, limits = run.lease, run.agent.schedule
    prompt = make_task({"prompt": run.harness.mask(prompt)}).prompt
    # The job may do no more than the task that sets it.
    budget = lease.task.budget.model_dump(exclude_none=True) if lease.task.budget else {}
    passed_on = lease.task.model_dump(include={"tree", "metadata"}, exclude_none=True)
    settings = _settings({"prompt": prompt, "timezone": zone or run.timezone, "budget": budget, **passed_on, **given})
    coming = islice(slots(settings.timetable, time.time()), _SLOTS_COMPARED)
    if any(round(later - earlier, 3) < limits.min_interval for earlier, later in pairwise(coming)):
        raise ToolError(f"That is too often: schedule.min_interval is {limits.min_interval:g} s.")
    origin = Origin(f"schedule:{name}", lease.user, lineage=lease.origin.lineage, timezone=settings.timezone)
    origin = replace(origin, untrusted=tuple(run.conversation.untrusted))
    deliver = await run.store.read(outbox.listeners, lease.root)
    if lease.origin.attended and lease.origin.source == "cli":
        deliver.append(outbox.Destination("terminal", lease.agent))
    job = Job(name, lease.agent, settings, origin, deliver, lease.task.tools)
    return await run.store.write(partial(_add, may_be_due="after" in given), job, limits.max_jobs, retry=True)


def _settings(fields: dict[str, Any]) -> Schedule:
    try:
        if after := fields.pop("after", None):
            due = time.time() + TypeAdapter(Interval).validate_python(after) + 0.999
            fields["at"] = iso(due, Timed(timezone=fields["timezone"]).zone)
        return Schedule.model_validate(fields)
    except ValidationError as error:
        raise ToolError(f"{error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None


async def _add(tx: Tx, job: Job, most: int, *, may_be_due: bool) -> dict[str, Any]:
    if known := await queries.find(tx, job.name):  # this call ran before a crash
        return _describe(known, job)
    first = first_slot(job.settings.timetable, tx.now)
    if first is None or (first < tx.now and not may_be_due):
        raise ToolError(f"That time has passed. It is now {iso(tx.now, job.settings.zone)}.")
    if sum(bool(each.job and each.next_at) for each in await queries.of_agents(tx, [job.agent])) >= most:
        raise ToolError(f"You have too many jobs: schedule.max_jobs is {most}. Cancel one first.")
    await queries.forget_ended_jobs(tx, job.agent)
    state = State(job.name, job.agent, job.timing, job.encode(), tx.now, first)
    await queries.save(tx, state)
    return _describe(state, job)


async def _cancel(tx: Tx, agent: str, names: list[str], name: str) -> None:
    for state, _ in await _own_jobs(tx, agent, names):
        if state.name in (name, f"job:{name}"):
            await queries.end(tx, state.name)
            return
    raise ToolError(f"You have no job with the id {name[:100]!r}. The action `list` gives the ids.")


async def _own_jobs(tx: Tx, agent: str, names: list[str]) -> list[tuple[State, Job]]:
    """What this agent set on behalf of this user. Other users' jobs are not its to see."""
    found = [(state, job_of(state, {})) for state in await queries.of_agents(tx, [agent])]
    return [(state, job) for state, job in found if job and (job.origin.user or "") in names]


def _describe(state: State, job: Job) -> dict[str, Any]:
    next_at = state.next_at and iso(state.next_at, job.settings.zone)
    paused = {"paused": state.paused} if state.paused else {}
    prompt = excerpt(job.settings.prompt or "", 200)
    return {"id": state.name, "when": state.timing, "next": next_at, "prompt": prompt} | paused
