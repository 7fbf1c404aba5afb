"""What the rest of swarm knows of a bus."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from swarm.core.subjects import Subjects


@dataclass(slots=True)
class Delivery:
    subject: str
    payload: bytes

    async def ack(self) -> None:
        """Tell the bus that the store has this message."""


class Bus(Protocol):
    subjects: Subjects

    async def publish(self, subject: str, payload: bytes) -> None:
        """Return once the bus has the message, or raise `Unavailable`."""

    def subscribe(self, pattern: str) -> AbstractAsyncContextManager[AsyncIterator[Delivery]]: ...

    async def close(self) -> None: ...
