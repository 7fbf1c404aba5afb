"""The schedules as an operator sees them. Looking changes nothing."""

from typing import Any

from swarm.config.root import Config
from swarm.config.schedules import Heartbeat
from swarm.core.timetable import first_slot, in_words, iso, latest_slot, local
from swarm.features.schedules import queries
from swarm.features.schedules.jobs import Job, declared, job_of
from swarm.features.schedules.queries import State
from swarm.store.base import Tx

_MOST_LOOKS = 2000  # enough for a year of slots that all miss the active hours


async def current(tx: Tx, config: Config) -> dict[str, tuple[Job, State]]:
    """The configuration's jobs, whether or not a daemon has seen them, then those of agents that have slots left."""
    states = {state.name: state for state in await queries.of_agents(tx, list(config.agents))}
    jobs = declared(config)
    for name, job in jobs.items():
        state = states.setdefault(name, State(name, job.agent, None, None, tx.now, None))
        if state.timing != job.timing:
            state.next_at = first_slot(job.settings.timetable, tx.now)
    own = filter(None, (job_of(state, {}) for state in states.values() if state.job and state.next_at))
    return {job.name: (job, states[job.name]) for job in (*jobs.values(), *own)}


async def listing(tx: Tx, config: Config) -> list[dict[str, Any]]:
    stranded = await queries.stranded(tx, list(config.agents))
    return [
        row_of(job, state, None if job.settings.overlap == "replace" else stranded.get(name))
        for name, (job, state) in (await current(tx, config)).items()
    ]


def row_of(job: Job, state: State, blocked_by: str | None = None) -> dict[str, Any]:
    settings = job.settings
    slot, held = (None, None) if state.paused else _next_run(job, state)
    return {
        "name": job.name,
        "agent": job.agent,
        "next": slot and iso(slot, settings.zone),
        "zone": settings.timezone or local(slot or state.created, None).tzname(),
        "held": held,
        "active_hours": settings.active_hours if isinstance(settings, Heartbeat) else None,
        "backoff_until": iso(state.not_before, settings.zone) if state.not_before else None,
        "paused": state.paused is not None,
        "reason": state.paused,
        "when": job.timing,
        "when_in_words": in_words(job.timing),
        "failures": state.failures,
        "blocked_by": blocked_by,
    }


def _next_run(job: Job, state: State) -> tuple[float | None, str | None]:
    """The first slot that will not be skipped, and why earlier ones are."""
    settings, timetable, slot, held = job.settings, job.settings.timetable, state.next_at, None
    for _ in range(_MOST_LOOKS):
        if slot is None:
            break
        if slot < state.not_before:
            earliest, held = state.not_before, held or "backing off"
        elif isinstance(settings, Heartbeat) and (minutes := settings.minutes_until_active(slot)):
            # An hour at a time, as the clocks may change on the way.
            earliest, held = (slot // 60 + min(minutes, 60)) * 60, held or "outside active_hours"
        else:
            return slot, held
        slot = timetable.after(latest_slot(timetable, slot, max(slot, earliest - 0.001)))
    return None, held
