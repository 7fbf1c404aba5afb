"""The user's own tools, written in Python."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__)
