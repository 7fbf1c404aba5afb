"""The keys for HTTP."""

from swarm.config.base import Section


class TopLevel(Section):
    """Top-level keys for HTTP."""
