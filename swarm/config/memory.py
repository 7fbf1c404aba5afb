"""The keys for memory."""

from swarm.config.base import Section


class TopLevel(Section):
    """Top-level keys for memory."""


class PerAgent(Section):
    """An agent's keys for memory."""
