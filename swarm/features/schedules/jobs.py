"""A job is whatever has slots: a schedule of `agents.yaml`, a heartbeat, or what an agent set for itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import orjson

from swarm.config.root import Config
from swarm.config.schedules import Heartbeat, Schedule
from swarm.core.errors import DECODING_ERRORS, suggest
from swarm.core.task import Origin
from swarm.features.schedules.queries import State
from swarm.store.outbox import Destination, destinations

SOURCES = ("schedule:", "heartbeat:")
RUN_PREFIXES = ("schedule-", "heartbeat-")


@dataclass(frozen=True, slots=True)
class Job:
    name: str  # `digest`, `heartbeat:<agent>`, or `job:<id>`
    agent: str
    settings: Schedule | Heartbeat
    origin: Origin
    deliver: Sequence[Destination]
    tools: list[str] | None = None

    @property
    def timing(self) -> str:
        """When it fires, in words. A change to these starts its slots afresh."""
        settings = self.settings
        if settings.cron is None and settings.at is None:
            return f"every {settings.interval:.12g}s"
        return f"{settings.cron or f'at {settings.at}'} {settings.timezone or ''}".rstrip()

    def run_id(self, slot: float) -> str:
        """The same on every host and after every restart."""
        moment = datetime.fromtimestamp(slot, UTC)
        fraction = f"_{moment.microsecond // 1000:03}" if moment.microsecond else ""
        return self.id_with(f"{moment:%Y%m%dT%H%M%S}{fraction}Z")

    def id_with(self, suffix: str) -> str:
        return f"{self.origin.source.replace(':', '-')}-{suffix}"

    def encode(self) -> bytes:
        settings = self.settings.model_dump(exclude_defaults=True)
        deliver = [list(destination) for destination in self.deliver]
        return orjson.dumps({"settings": settings, "origin": self.origin, "deliver": deliver, "tools": self.tools})


def declared(config: Config) -> dict[str, Job]:
    """The jobs that the configuration defines."""
    jobs = [_job(config, name, _agent_of(config, name), each) for name, each in config.schedules.items()]
    for name, agent in config.agents.items():
        if agent.heartbeat:
            jobs.append(_job(config, f"heartbeat:{name}", name, agent.heartbeat))
    return {job.name: job for job in jobs}


def job_of(state: State, jobs: dict[str, Job]) -> Job | None:
    """The job that a row stands for. `None` if it is removed, unreadable, or changed by another host's settings."""
    if state.job is None:
        job = jobs.get(state.name)
        return job if job and job.timing == state.timing else None
    try:
        stored = orjson.loads(state.job)
        deliver = [Destination(*each) for each in stored["deliver"]]
        settings = Schedule.model_validate(stored["settings"])
        return Job(state.name, state.agent, settings, Origin.from_stored(stored["origin"]), deliver, stored["tools"])
    except DECODING_ERRORS:
        return None


def _job(config: Config, name: str, agent: str, settings: Schedule | Heartbeat) -> Job:
    deliver = destinations(settings.deliver)
    readers = [to.address for to in deliver if to.lane == "chat" and config.user_of(to.address) in config.users]
    zone = settings.timezone or config.timezone_of(agent, settings.user or next(iter(readers), config.owner))
    origin = Origin(name if ":" in name else f"schedule:{name}", model=settings.model, timezone=zone)
    return Job(name, agent, settings.model_copy(update={"timezone": zone}), origin, deliver)


def _agent_of(config: Config, name: str) -> str:
    agent = config.schedules[name].agent or (next(iter(config.agents)) if len(config.agents) == 1 else "main")
    if agent not in config.agents:
        message = f"there is no agent named {agent!r}. {suggest(agent, config.agents)}"
        raise config.document.error(("schedules", name, "agent"), message)
    return agent
