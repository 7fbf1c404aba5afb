"""An entry under `agents`."""

from typing import Annotated, Literal

from pydantic import Field

from swarm.config import backends, memory, schedules, strategies, tools, triggers
from swarm.config.base import Folded, Listed, Location, Money, Natural, Positive, Seconds, Section, Share
from swarm.config.models import Compression


class RunBudget(Section):
    iterations: Positive = 90
    """Working turns of the model in one run."""
    tokens: Positive | None = None
    """Input and output tokens in one run."""
    cost: Money | None = None
    """Cost of one run, in the unit of the model's `price`."""
    seconds: Seconds | None = None
    """Working time of one run, without queueing, approvals and downtime."""
    tool_calls: Positive | None = None
    """Tool calls in one run."""


class Allowance(Section):
    tokens: Positive | None = None
    """Input and output tokens."""
    cost: Money | None = None
    """Cost, in the unit of the model's `price`."""
    alert_at: Share | None = None
    """The share of either cap, such as `80%`, at which the operator gets an alert."""


class PerUser(Section):
    concurrent: Positive | None = None
    """One user's top-level runs at work at once."""
    daily: Allowance = Field(default_factory=Allowance)
    """Caps on one user's runs in a UTC day."""
    monthly: Allowance = Field(default_factory=Allowance)
    """Caps on one user's runs in a UTC month."""


class Children(Section):
    iterations: Positive = 50
    """The most iterations of each child."""
    depth: Natural = 2
    """Generations below a top-level run."""
    concurrent: Positive = 8
    """Children of one parent that are under way at once. The rest queue."""
    agents: Annotated[list[str], Listed] = Field(default_factory=list)
    """Other agents that this one may delegate to, under `agents` or `a2a`."""


class Guards(Section):
    budget_notice: bool = True
    """Tell the model when few iterations are left."""
    bad_turns: Positive = 3
    """The run fails after this many turns in a row with an invalid call, or an empty or cut reply."""
    failures: Positive = 10
    """The run fails after this many turns in a row in which every tool call fails."""
    warn_repeats: int = Field(3, ge=2, le=8)
    """Times that the same calls give the same results before the model is warned."""
    stop_repeats: int = Field(5, ge=2, le=8)
    """Times that the same calls give the same results before the run fails."""
    polling: Annotated[list[str], Listed] = Field(default_factory=list)
    """Tools that may repeat freely."""


class Agent(
    backends.PerAgent, triggers.PerAgent, memory.PerAgent, schedules.PerAgent, strategies.PerAgent, tools.PerAgent
):
    """Each area's keys for an agent are in that area's module."""

    model: str | None = None
    """A name under `models`. By default `default`, or the only one."""
    models: Annotated[list[str], Listed] = Field(default_factory=list)
    """Further names under `models`, which `/model` may choose for a conversation."""
    instructions: str = ""
    """What the agent is for. This opens its system prompt."""
    description: str = ""
    """What other agents are told about this one."""
    workspace: Location | None = None
    """The folder that its tools work in, made at first use. By default `workspaces/<agent>` in the state folder."""
    isolation: Annotated[Literal["agent", "user"], Folded] = "agent"
    """With `user`, each user has a workspace, a MEMORY.md and learned skills of their own."""
    concurrent: Positive | None = None
    """Top-level runs at work at once, in the whole fleet. A run that waits for a person or a timer is not counted."""
    budget: RunBudget = Field(default_factory=RunBudget)
    """Caps on one run. A task can only lower them."""
    daily: Allowance = Field(default_factory=Allowance)
    """Caps on all this agent's runs together. Once one is reached, new tasks stay queued until midnight UTC."""
    monthly: Allowance = Field(default_factory=Allowance)
    """As `daily`, for a calendar month."""
    per_user: PerUser = Field(default_factory=PerUser)
    """Caps on this agent's runs for each user. They do not apply to tasks with no user."""
    children: Children = Field(default_factory=Children)
    """Limits on the runs that `delegate` starts."""
    guards: Guards = Field(default_factory=Guards)
    """Limits that end a run that makes no progress."""
    compression: Compression = Field(default_factory=Compression)
    """When and how a long conversation is shortened."""

    @property
    def isolates_users(self) -> bool:
        return self.isolation == "user"

    @property
    def reaches(self) -> list[str]:
        """The agents that it can give work to."""
        nodes = [node.agent for node in self.graph.nodes.values() if node.agent] if self.graph else []
        return list(dict.fromkeys([*self.children.agents, *self.messages.agents, *nodes]))

    @property
    def asks_a_model(self) -> bool:
        return not (self.strategy == "graph" and self.graph) or any(node.agent for node in self.graph.nodes.values())
