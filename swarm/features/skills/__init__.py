"""Skills: offering them, and learning them from runs."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={"skills": ("commands", "List, install, approve and remove skills.")},
    operations={"skills": "operations"},
)
