"""Child agents, here or over A2A, and messages between agents."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__)
