"""A consistent copy of the state folder."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__, commands={"backup": ("commands", "Make a consistent copy of the state.")}, wired=False)
