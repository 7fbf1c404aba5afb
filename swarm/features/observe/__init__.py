"""Looking into runs: traces, replay, export and metrics."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={
        "trace": ("commands.trace", "Show every step of a run and its children."),
        "replay": ("commands.replay", "Show exactly what the model saw."),
        "export": ("commands.export", "Print sessions as JSON Lines."),
    },
    operations={"observe": "operations"},
    wired=False,
)
