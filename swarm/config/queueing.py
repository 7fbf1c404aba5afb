"""The keys by which a schedule, a trigger or a webhook places its tasks in the queue, and what else it gives them."""

from swarm.config.base import Money, Positive, Priority, Seconds, Section
from swarm.core.task import Metadata, exact_time
from swarm.core.text import Json

_LONGEST = 100 * 365 * 86_400


class TaskBudget(Section):
    iterations: Positive | None = None
    """Working turns of the model in each run."""
    tokens: Positive | None = None
    """Input and output tokens in each run."""
    cost: Money | None = None
    """Cost of each run."""
    seconds: Seconds | None = None
    """Working time of each run."""
    tool_calls: Positive | None = None
    """Tool calls in each run."""


class Tree(Section):
    iterations: Positive | None = None
    """Iterations in each tree."""
    runs: Positive | None = None
    """Runs in each tree."""
    tokens: Positive | None = None
    """Tokens in each tree."""
    cost: Money | None = None
    """Cost of each tree."""


class Queueing(Section):
    priority: Priority = 0
    """The priority of its tasks, from -10 to 10. Higher goes first."""
    delay: Seconds | None = None
    """How long after its arrival a task may first start."""
    deadline: Seconds | None = None
    """A task fails if it has not ended this long after its arrival and `delay`."""
    tree: Tree | None = None
    """Caps on each task's run together with its descendants. They can only lower those under `limits`."""
    metadata: Metadata | None = None
    """Data that each task carries to tools, results and events. No model sees it."""

    def task_fields(self, now: float) -> Json:
        start = now + min(self.delay or 0, _LONGEST)
        return {
            "priority": self.priority or None,
            "not_before": self.delay and exact_time(start),
            "deadline": self.deadline and exact_time(start + min(self.deadline, _LONGEST)),
            "tree": self.tree and self.tree.model_dump(exclude_none=True),
            "metadata": self.metadata,
        }
