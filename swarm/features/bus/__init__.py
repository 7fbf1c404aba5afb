"""The daemon's side of the bus: tasks, triggers, control messages, results and events."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={
        "tail": ("tail", "Follow runs' events."),
        "dead": ("commands", "List and retry tasks that were refused."),
    },
    operations={"bus": "operations"},
)
