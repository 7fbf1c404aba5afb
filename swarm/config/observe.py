"""The keys for telemetry."""

from swarm.config.base import Section


class TopLevel(Section):
    """Top-level keys for telemetry."""
