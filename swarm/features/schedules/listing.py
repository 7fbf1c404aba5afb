"""The schedules as an operator sees them. Looking changes nothing."""

from typing import Any

from swarm.config.root import Config
from swarm.core.timetable import first_slot, iso
from swarm.features.schedules import queries
from swarm.features.schedules.jobs import Job, declared, job_of
from swarm.features.schedules.queries import State
from swarm.store.base import Tx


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
    return {
        "name": job.name,
        "agent": job.agent,
        "next": iso(state.next_at, job.settings.zone) if state.next_at and not state.paused else None,
        "paused": state.paused is not None,
        "reason": state.paused,
        "when": job.timing,
        "failures": state.failures,
        "blocked_by": blocked_by,
    }
