"""The keys for the bus."""

from pydantic import SecretStr

from swarm.config.base import Section


class TopLevel(Section):
    bus: SecretStr = SecretStr("embedded")
    """`embedded`, or a `nats://` or `mqtt://` URL."""


class PerAgent(Section):
    """An agent's keys for the bus."""
