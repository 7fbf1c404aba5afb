"""Runs that wait for a time or a signal, for as long as it takes and at no cost."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={"signal": ("commands", "Send a signal that a run may wait for.")},
    operations={"waits": "operations"},
    obstacles="waits.obstacles",
)
