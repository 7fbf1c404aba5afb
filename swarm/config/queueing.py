"""The keys by which a schedule, a trigger or a webhook places its tasks in the queue."""

from swarm.config.base import Priority, Seconds, Section
from swarm.core.task import exact_time
from swarm.core.text import Json

_LONGEST = 100 * 365 * 86_400


class Queueing(Section):
    priority: Priority = 0
    """Of its tasks, from -10 to 10. Higher goes first."""
    delay: Seconds | None = None
    """How long after its arrival a task may first start."""
    deadline: Seconds | None = None
    """How long after it may first start a task fails, if it has not ended."""

    def task_fields(self, now: float) -> Json:
        start = now + min(self.delay or 0, _LONGEST)
        return {
            "priority": self.priority or None,
            "not_before": self.delay and exact_time(start),
            "deadline": self.deadline and exact_time(start + min(self.deadline, _LONGEST)),
        }
