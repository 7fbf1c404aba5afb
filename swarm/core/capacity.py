"""What a worker can serve at this moment. A claim is given a snapshot of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from swarm.core.budget import Cap, Wanted
from swarm.core.turns import Line
from swarm.core.waits import Hold


@dataclass(frozen=True, slots=True)
class ModelRoom:
    name: str  # of the model that would serve, which may be a fallback
    free: int  # requests that it can take now
    hold: Hold  # what to say of runs for which that is not enough
    ahead: Sequence[int] = ()  # the priorities of claimed runs that have yet to get their request
    lowest: int | None = None  # of the runs that use it. A higher one may line up for the next request
    tried: Sequence[str] | None = None  # if set, probe it with the newest task not among these, else the earliest

    def at(self, priority: int) -> int:
        next_request = self.lowest is not None and priority > self.lowest
        return max(self.free, next_request) - sum(each >= priority for each in self.ahead)


@dataclass(frozen=True, slots=True)
class CapRoom:
    """What a claim needs in order to tell how many more runs fit under an agent's daily and monthly caps."""

    caps: Sequence[Cap]
    typical: Wanted | None  # the agent's latest request
    starting: int  # claimed runs that have reserved nothing yet
    closed: bool  # several tasks in a row did not fit under the cap


@dataclass(frozen=True, slots=True)
class AgentRoom:
    model: str | None = None  # `None` if its own runs ask none
    concurrent: int | None = None
    renewing: CapRoom | None = None
    hold: Hold | None = None  # a feature's reason to start none of its tasks
    per_user: int | None = None  # `concurrent`, for each user


@dataclass(frozen=True, slots=True)
class Capacity:
    slots: int
    agents: Mapping[str, AgentRoom]  # whose runs the worker takes
    models: Mapping[str, ModelRoom] = field(default_factory=dict)
    pinned_only: bool = False

    def model_for(self, line: Line) -> ModelRoom | None:
        return self.models.get(line.model or self.agents[line.agent].model or "")
