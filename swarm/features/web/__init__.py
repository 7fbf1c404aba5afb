"""Reading and searching the web."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__)
