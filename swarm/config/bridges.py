"""The keys for chat."""

from swarm.config.base import Section


class TopLevel(Section):
    """Top-level keys for chat."""
