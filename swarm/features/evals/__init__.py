"""Cases that say how well an agent does, and whether a change made it worse."""

from swarm.core.feature import Feature

FEATURE = Feature(
    __name__,
    commands={"eval": ("commands", "Run a file of cases against an agent.")},
    operations={"evals": "operations"},
    wired=False,
)
