"""New runs that start from what an iteration of an earlier run saw."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={"fork": ("commands", "Start a new run from what an iteration saw.")},
    operations={"forks": "operations"},
    wired=False,
)
