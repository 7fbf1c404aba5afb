"""Moving in from another agent program.

A module of `readers` turns that program's folder into a `Plan`, and writes nothing. `settings`, `state` and `skills`
carry the plan out. Each step says in the `Report` what came of it.
"""

from swarm.core.feature import Feature

FEATURE = Feature(__name__, commands={"import": ("commands", "Move in from Hermes, OpenClaw or nanobot.")}, wired=False)
