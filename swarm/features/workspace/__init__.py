"""The file tools and the shell, which work on an agent's back end."""

from swarm.core.feature import Feature

FEATURE = Feature(__name__)
