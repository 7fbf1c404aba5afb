"""The keys for schedules."""

from swarm.config.base import Section


class TopLevel(Section):
    """Top-level keys for schedules."""


class PerAgent(Section):
    """An agent's keys for schedules."""
