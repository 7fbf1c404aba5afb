"""A bus inside the process, for when there is no broker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from swarm.bus.base import Delivery
from swarm.core.subjects import Subjects, matches

_BACKLOG = 10_000


class EmbeddedBus:
    """It keeps nothing, and drops what a subscriber is too slow for: all that it carries is in the store already."""

    def __init__(self, subjects: Subjects) -> None:
        self.subjects = subjects
        self._queues: dict[asyncio.Queue[Delivery], str] = {}

    async def publish(self, subject: str, payload: bytes) -> None:
        for queue, pattern in self._queues.items():
            if matches(pattern, subject):
                with suppress(asyncio.QueueFull):
                    queue.put_nowait(Delivery(subject, payload))

    @asynccontextmanager
    async def subscribe(self, pattern: str) -> AsyncIterator[AsyncIterator[Delivery]]:
        queue: asyncio.Queue[Delivery] = asyncio.Queue(_BACKLOG)

        async def deliveries() -> AsyncIterator[Delivery]:
            while True:
                yield await queue.get()

        self._queues[queue] = pattern
        try:
            yield deliveries()
        finally:
            del self._queues[queue]

    async def close(self) -> None:
        self._queues.clear()
