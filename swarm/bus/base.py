"""What the rest of swarm knows of a bus."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeVar

from swarm.config.broker import Broker
from swarm.core.errors import Unavailable
from swarm.core.text import Json

log = logging.getLogger(__name__)

T = TypeVar("T")
ANSWER_SECONDS = 10.0
DEFAULT_MESSAGE_BYTES = 1024 * 1024
_BACKLOG = 10_000


class Lost(Unavailable):
    """The connection has ended."""


class Declined(Unavailable):
    """The broker will not take a message, by a rule that its operator can change."""

    longest_wait = 3600.0  # each attempt may cost the connection


class NoDaemon(Unavailable):
    """The broker is there, but no daemon answers."""


class StreamTrouble(Unavailable):
    """A stream of the user's cannot be read. The connection is sound."""


async def _nothing() -> None:
    return


@dataclass(slots=True)
class Delivery:
    subject: str  # as the broker writes it
    payload: bytes
    reply: str | None = None  # where the protocol itself says to answer
    id: str | None = None  # made by the adapter; the same at each redelivery, where the broker allows
    content: str | None = None  # MQTT: a digest of topic and payload, with which `id` starts
    retained: bool = False  # MQTT: an old message, which the broker repeats at each subscription
    attempts: int = 1
    traceparent: str | None = None  # NATS: the header of that name
    ack: Callable[[], Awaitable[None]] = _nothing  # tells the broker that the store has it
    hold: Callable[[], Awaitable[None]] = _nothing  # tells the broker not to deliver it again yet


class Queue(Protocol):
    async def take(self, most: int) -> list[Delivery]:
        """The next messages, in order. It waits for the first, and may give none after a while."""


class Mailbox:
    """A queue of messages that the broker pushes."""

    def __init__(self) -> None:
        self._waiting: deque[Delivery] = deque()
        self._filled = asyncio.Event()
        self._overflowing = False
        self._dropped = 0

    def put(self, delivery: Delivery, *, droppable: bool = True) -> None:
        if droppable and len(self._waiting) >= _BACKLOG:
            if not self._overflowing:
                log.warning("Dropping messages on %r: %d are waiting already.", delivery.subject, _BACKLOG)
            self._overflowing = True
            self._dropped += 1
            return
        self._waiting.append(delivery)
        self._filled.set()

    async def take(self, most: int) -> list[Delivery]:
        while not self._waiting:
            self._overflowing = False
            self._filled.clear()
            await self._filled.wait()
        return [self._waiting.popleft() for _ in range(min(most, len(self._waiting)))]

    def take_dropped(self) -> int:
        """How many messages found no room since this was last asked."""
        dropped, self._dropped = self._dropped, 0
        return dropped

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Delivery:
        return (await self.take(1))[0]


@dataclass(frozen=True, slots=True)
class StreamSource:
    """A trigger's place in a JetStream stream that the user owns."""

    stream: str
    consumer: str
    pattern: str
    start: str  # "all" or "new"


@dataclass(frozen=True, slots=True)
class Subscriptions:
    """What a daemon listens to."""

    agents: Sequence[str]
    triggers: Mapping[tuple[str, str], str] = field(default_factory=dict)  # patterns, by agent and name
    retired: Sequence[str] = ()  # agents that it used to serve, and that no other daemon does
    former_triggers: Sequence[tuple[tuple[str, str], str]] = ()  # with the patterns that they had
    streams: Mapping[tuple[str, str], StreamSource] = field(default_factory=dict)  # the triggers that read one


class Bus(ABC):
    """One connection. It never reconnects: once it is lost, its owner makes another."""

    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self.subjects = broker.subjects
        self.largest = broker.max_message_bytes or DEFAULT_MESSAGE_BYTES  # bytes of payload that can be sent
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        # These three are filled for a daemon.
        self.tasks: list[Queue] = []
        self.control = Mailbox()
        self.triggers: dict[tuple[str, str], Queue] = {}

    @abstractmethod
    async def open(self, exits: AsyncExitStack, subscriptions: Subscriptions | None) -> None:
        """Connect and subscribe, leaving on `exits` what has to be closed."""

    @abstractmethod
    async def publish(self, address: str, payload: bytes, id: str | None = None) -> None:
        """Return once the broker has the message, or raise `Unavailable`. A repeated `id` marks a retry."""

    @abstractmethod
    async def announce(self, address: str, payload: bytes) -> None:
        """Send a message that may get lost."""

    @abstractmethod
    def listen(self, pattern: str) -> AbstractAsyncContextManager[Mailbox]:
        """Receive what is published from now on."""

    async def request(self, subject: str, fields: Json) -> bytes:
        """Send a control message and give its answer, or raise `NoDaemon`."""
        raise self.no_daemon()

    async def agents(self) -> list[str]:
        """The agents whose tasks the broker keeps; none if it will not say."""
        return []

    async def kept_result(self, run: str) -> bytes | None:
        """A run's last result, if the broker keeps those."""
        return None

    async def check(self) -> None:
        """Raise `Unavailable` if the broker lacks something that a daemon needs."""
        return

    def fit_within(self, announced: int) -> None:
        """Respect the broker's limit on a whole message, leaving room for its address and headers."""
        self.largest = min(self.broker.max_message_bytes or announced, announced - min(1024, announced // 4))

    def no_daemon(self) -> NoDaemon:
        return NoDaemon(
            f"No daemon answers on {self.broker.where} under the prefix {self.subjects.prefix!r}. "
            "Start one with `swarm serve`."
        )

    def declined(self, address: str, why: object) -> Declined:
        return Declined(
            f"{self.broker.where} refused a message to {address}: {why}. Check its access rules and limits."
        )

    def lose(self, why: str) -> None:
        if not self.lost.done():
            self.lost.set_result(why)

    async def during(self, work: Coroutine[Any, Any, T]) -> T:
        """Do some work, which ends with `Lost` as soon as the connection does."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # a caller may leave before it fails
        try:
            either: list[asyncio.Future[Any]] = [task, self.lost]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            while not task.done():  # before Python 3.12, the libraries' `wait_for` can swallow a cancellation
                task.cancel()
                await asyncio.wait([task], timeout=1)
        if task.cancelled() or (task.exception() and self.lost.done()):
            self.lose("the broker hung up")
            raise Lost(f"The connection to {self.broker.where} ended: {self.lost.result()}.")
        return task.result()
