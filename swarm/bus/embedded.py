"""A bus inside the process, for when there is no broker."""

import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from swarm.bus.base import Bus, Delivery, Mailbox, Subscriptions
from swarm.config.broker import Broker
from swarm.core.subjects import matches


class EmbeddedBus(Bus):
    """It keeps nothing, and drops what a listener is too slow for: all that it carries is in the store already."""

    def __init__(self, broker: Broker) -> None:
        super().__init__(broker)
        self.largest = broker.max_message_bytes or sys.maxsize
        self._patterns: dict[Mailbox, str] = {}

    async def open(self, exits: AsyncExitStack, subscriptions: Subscriptions | None) -> None:
        if subscriptions:
            self.tasks = [await exits.enter_async_context(self.listen(self.subjects.task(">")))]
            self.control = await exits.enter_async_context(self.listen(self.subjects.control("*")))
            for name, pattern in subscriptions.triggers.items():
                self.triggers[name] = await exits.enter_async_context(self.listen(pattern))

    async def publish(self, address: str, payload: bytes, id: str | None = None) -> None:
        for mailbox, pattern in self._patterns.items():
            if matches(pattern, address):
                mailbox.put(Delivery(address, payload))

    async def announce(self, address: str, payload: bytes) -> None:
        await self.publish(address, payload)

    @asynccontextmanager
    async def listen(self, pattern: str) -> AsyncIterator[Mailbox]:
        mailbox = Mailbox()
        self._patterns[mailbox] = pattern
        try:
            yield mailbox
        finally:
            del self._patterns[mailbox]
