"""Finding out what this worker can serve."""

from collections.abc import Sequence

from swarm.agent.run import Harness
from swarm.core.capacity import AgentRoom, Capacity


def snapshot(harness: Harness, agents: Sequence[str], slots: int, *, pinned_only: bool) -> Capacity:
    rooms = {name: AgentRoom(concurrent=harness.config.agents[name].concurrent) for name in agents}
    return Capacity(slots, rooms, pinned_only=pinned_only)
