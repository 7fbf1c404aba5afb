"""The bus carries work. `base` is its protocol, `link` keeps a connection, and the rest are its adapters."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from swarm.bus.base import Bus, Subscriptions
from swarm.bus.embedded import EmbeddedBus
from swarm.config.broker import Broker

if TYPE_CHECKING:
    from swarm.config.root import Config


@asynccontextmanager
async def connect(broker: Broker, subscriptions: Subscriptions | None = None) -> AsyncIterator[Bus]:
    """One connection: a daemon's if it has `subscriptions`, else a client's. Raises `Unavailable` with advice."""
    bus = _adapter(broker.kind)(broker)
    async with AsyncExitStack() as exits:
        try:
            await bus.during(bus.open(exits, subscriptions))
            yield bus
        finally:
            bus.lose("it was closed")


async def probe(config: "Config") -> None:
    """Raise `Unavailable`, with advice, unless the bus can be used. A running daemon is not disturbed."""
    async with connect(config.bus) as bus:
        await bus.during(bus.check())


def _adapter(kind: str) -> type[Bus]:
    if kind == "nats":
        from swarm.bus.nats import NatsBus

        return NatsBus
    if kind == "mqtt":
        from swarm.bus.mqtt import MqttBus

        return MqttBus
    return EmbeddedBus
