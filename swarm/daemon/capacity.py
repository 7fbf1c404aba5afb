"""Finding out what this worker can serve, and keeping count of what its claims have used of that."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from swarm.agent.run import Harness
from swarm.config.caps import renewing_caps
from swarm.core.capacity import AgentRoom, Capacity
from swarm.core.text import Json
from swarm.core.turns import Line
from swarm.models.registry import chain_of
from swarm.store import answers, queue, user_queue
from swarm.store.leases import Lease


def snapshot(harness: Harness, agents: Sequence[str], slots: int, *, pinned_only: bool) -> Capacity:
    config, now, models = harness.config, time.monotonic(), {}
    for name in config.models:
        if traffic := harness.providers.serving(name, config.models, now):
            room = traffic.room(now)
            models[name] = replace(room, hold=room.hold._replace(detail=harness.mask(room.hold.detail)))
    return Capacity(slots, {name: _agent_room(harness, name) for name in agents}, models, pinned_only)


def _agent_room(harness: Harness, name: str) -> AgentRoom:
    agent = harness.config.agents[name]
    caps = [] if agent.graph else renewing_caps(harness.config, agent)
    renewing = harness.demand.room(name, caps) if caps else None
    hold = next(filter(None, (hold(name) for hold in harness.hooks.holds)), None)
    return AgentRoom(harness.config.first_model_of(agent), agent.concurrent, renewing, hold, agent.per_user.concurrent)


def claimed(harness: Harness, capacity: Capacity, lease: Lease, line: Line) -> None:
    """Keep a request and a reservation for a run until it gets to them."""
    models = harness.config.models
    if (room := capacity.model_for(line)) and room.name in models:
        harness.providers.traffic(room.name, models[room.name]).gate.expect(lease.id, lease.priority)
    if capacity.agents[lease.agent].renewing and line.needs_model:
        harness.demand.starting[lease.id] = lease.agent


def released(harness: Harness, run: str, *, has_ended: bool) -> None:
    harness.providers.forget(run, has_ended=has_ended)
    harness.demand.starting.pop(run, None)


def divide_rates(harness: Harness, workers: Sequence[Collection[str]]) -> None:
    """Divide each model's rate among the workers whose agents use it, or else all. A worker is given as its agents."""
    config = harness.config
    own = {name: config.model_of(agent) for name, agent in config.agents.items()}
    chains = {agent: chain_of(model, config.models) for agent, model in own.items() if model in config.models}
    for name, model in config.models.items():
        users = sum(any(name in chains.get(agent, ()) for agent in agents) for agents in workers)
        harness.providers.traffic(name, model).gate.pace.workers = users or len(workers) or 1


async def reconsider(harness: Harness) -> None:
    """Look again at every wait, at a start or a reload."""
    config = harness.config
    harness.providers.reconsider()
    harness.demand.reconsider()
    own = {name: config.model_of(agent) for name, agent in config.agents.items()}
    keys = {name: harness.providers.traffic(name, model).key for name, model in config.models.items()}
    await harness.store.write(answers.adopt, {a: keys[name] for a, name in own.items() if name in keys}, retry=True)
    limits = {name: agent.per_user.concurrent for name, agent in config.agents.items()}
    await harness.store.write(user_queue.reconsider, limits, retry=True)
    await harness.store.write(queue.wake_timed, retry=True)


def report(harness: Harness) -> dict[str, Json]:
    """How each model fares in this process."""
    now, models = time.monotonic(), harness.config.models
    reports = {name: harness.providers.traffic(name, model).report(now) for name, model in models.items()}
    return {
        name: each | {"trouble": each["trouble"] and harness.mask(each["trouble"])} for name, each in reports.items()
    }
