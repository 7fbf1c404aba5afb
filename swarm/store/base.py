"""The store's protocol, and group commit.

An *operation* is an `async def` whose first parameter is a `Tx`. It may await nothing but that `Tx`, and has no
effect outside it, because the store may run it on another thread and more than once. Write operations run one
after another, each whole or not at all, so they need no locks. Their SQL is what SQLite and PostgreSQL share.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, TypeVarTuple

from swarm.config.home import Home
from swarm.core.backoff import backoff
from swarm.core.errors import Unavailable
from swarm.core.wakeup import Wakeup
from swarm.store.locks import WorkerLocks

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")
Args = TypeVarTuple("Args")
Signal = tuple[str, str]

# Set in a run's task: there, reads and writes wait out an outage of a shared store, which must not fail the run.
RETRY_IN_OUTAGE = ContextVar("retry_in_outage", default=False)


class Row(Protocol):
    def __getitem__(self, key: str | int, /) -> Any: ...
    def __iter__(self) -> Iterator[Any]: ...


class Tx(Protocol):
    """One transaction. Placeholders are `?`."""

    dialect: str  # "sqlite" or "postgres"
    now: float  # the store's clock, in seconds since 1970

    async def run(self, sql: str, *values: Any) -> int:
        """Execute a statement, and give the number of rows that it changed."""

    async def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None: ...
    async def all(self, sql: str, *values: Any) -> Sequence[Row]: ...
    async def one(self, sql: str, *values: Any) -> Row | None: ...

    async def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or `None`."""

    def signal(self, topic: str, key: str = "") -> None:
        """Tell the store's listeners, once this has committed. A signal only saves them the wait for a sweep."""


Operation = Callable[Concatenate[Tx, P], Coroutine[Any, Any, T]]
Bound = Callable[[Tx], Coroutine[Any, Any, Any]]


class StoreUnavailable(Unavailable):
    """The disk is full, the database locked or its server unreachable. Nothing was written."""


@dataclass(slots=True)
class OpResult:
    value: Any = None
    error: Exception | None = None


@dataclass(slots=True)
class _Write:
    operation: Bound
    future: asyncio.Future[Any]
    retry: bool


class Store(ABC):
    """Runs operations. Writes that arrive while a commit is under way share the next one."""

    LARGEST_GROUP = 1000
    shared = False  # whether other hosts use it too. Their signals then arrive here, and leases expire.
    lead = 0.0  # seconds by which a simulation has moved the clock of a SQLite store

    def __init__(self, home: Home) -> None:
        self._locks = WorkerLocks(home.workers)
        self.trouble: str | None = None  # why writes fail at present
        self._queue: list[_Write] = []
        self._writer: asyncio.Task[None] | None = None
        self._listeners: dict[tuple[str, str | None], list[Callable[[str], None]]] = {}

    def write(
        self,
        operation: Callable[[Tx, *Args], Coroutine[Any, Any, T]],
        *args: *Args,
        retry: bool = False,
        first: bool = False,
    ) -> asyncio.Future[T]:
        """Commit an operation, synced to disk. It commits even if its caller leaves.

        While the store is unavailable this raises `StoreUnavailable`, unless it is to `retry`. One that goes `first`
        passes the writes that are queued.
        """
        future = asyncio.get_running_loop().create_future()
        write = _Write(lambda tx: operation(tx, *args), future, retry or (self.shared and RETRY_IN_OUTAGE.get()))
        self._queue.insert(0 if first else len(self._queue), write)
        if self._writer is None:
            self._writer = asyncio.create_task(self._drain())
        return future

    async def read(self, operation: Operation[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run an operation on a snapshot, without waiting for writers."""
        result: T = await self._read(lambda tx: operation(tx, *args, **kwargs))
        return result

    @contextmanager
    def listening(self, topic: str, listener: Callable[[str], None], key: str | None = None) -> Iterator[None]:
        """Have `listener` called with the key of each signal on a topic, or only of those with one key."""
        listeners = self._listeners.setdefault((topic, key), [])
        listeners.append(listener)
        try:
            yield
        finally:
            listeners.remove(listener)
            if not listeners:
                del self._listeners[topic, key]

    @contextmanager
    def wakeup(self, topic: str, key: str | None = None) -> Iterator[Wakeup]:
        """What a loop waits on for these signals."""
        with self.listening(topic, (wakeup := Wakeup()).set, key):
            yield wakeup

    async def close(self) -> None:
        """Finish the writes that are queued, unless the store is unavailable, and close the connections."""
        if self._writer:
            for write in self._queue:
                write.retry = False
            if self.trouble:
                self._writer.cancel()
            await asyncio.wait([self._writer])
        await self._close()
        self._locks.release()

    @abstractmethod
    async def join(self) -> str:
        """Become a worker, which may hold leases until it closes the store or dies. Gives the worker's id."""

    @abstractmethod
    async def dead_workers(self) -> list[str]:
        """The workers that joined and are no longer alive."""

    async def compact(self) -> bool:
        """Wipe what deleted rows have left in the database's files. False if that was not done."""
        return False

    def forget(self, worker: str) -> None:
        """Clear away what a dead worker left in the state folder, once it has been retired."""
        self._locks.remove(worker)

    @abstractmethod
    async def _commit(self, group: list[Bound]) -> tuple[list[OpResult], list[Signal]]:
        """Run operations in one transaction. One that raises leaves no trace, and does not harm the others."""

    @abstractmethod
    async def _read(self, operation: Bound) -> Any: ...

    @abstractmethod
    async def _close(self) -> None: ...

    async def _drain(self) -> None:
        failures = 0
        try:
            while self._queue:
                group, self._queue = self._queue[: self.LARGEST_GROUP], self._queue[self.LARGEST_GROUP :]
                if await self._commit_group(group):
                    failures = 0
                elif self._queue:
                    failures += 1
                    await asyncio.sleep(backoff(failures, first=0.1, longest=1.0))
        finally:
            self._writer = None

    async def _commit_group(self, group: list[_Write]) -> bool:
        try:
            results, signals = await self._commit([write.operation for write in group])
        except Exception as error:
            transient = isinstance(error, StoreUnavailable)
            self._note_trouble(error)
            self._queue[:0] = [write for write in group if write.retry and transient]
            for write in group:
                if not (write.retry and transient):
                    _resolve(write.future, OpResult(error=error))
            return False
        if self.trouble:
            log.info("The store can be written again.")
            self.trouble = None
        for write, result in zip(group, results, strict=True):
            _resolve(write.future, result)
        self._announce(signals)
        return True

    def _note_trouble(self, error: Exception) -> None:
        if isinstance(error, StoreUnavailable) and not self.trouble:
            log.error("%s Runs pause until it can be written again.", error)
        self.trouble = str(error)

    def _fail_queued(self, error: StoreUnavailable) -> None:
        """Fail the queued writes that do not retry, while the commit before them is blocked."""
        self._note_trouble(error)
        for write in self._queue:
            if not write.retry:
                _resolve(write.future, OpResult(error=error))
        self._queue = [write for write in self._queue if write.retry]

    def _announce(self, signals: list[Signal]) -> None:
        loop = asyncio.get_running_loop()
        for topic, key in dict.fromkeys(signals):
            for listener in (*self._listeners.get((topic, None), ()), *self._listeners.get((topic, key), ())):
                loop.call_soon(listener, key)


def _resolve(future: asyncio.Future[Any], result: OpResult) -> None:
    if future.done():
        return
    if result.error is None:
        future.set_result(result.value)
    else:
        future.set_exception(result.error)


def marks(values: Sequence[object]) -> str:
    """The placeholders for `IN (...)`."""
    return ", ".join("?" * len(values)) or "NULL"
