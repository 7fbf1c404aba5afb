"""The store's protocol, and group commit.

An *operation* is an `async def` whose first parameter is a `Tx`. It may await nothing but that `Tx`, and has no
effect outside it, because the store may run it on another thread and more than once. Its SQL is what SQLite and
PostgreSQL share. A write operation commits whole or not at all, and runs *alone*: nothing else writes meanwhile, so
it needs no locks. In a fleet that stops every worker for a moment, so the frequent ones are marked `concurrent`.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from bisect import insort
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, TypeVarTuple

from swarm.config.home import Home
from swarm.core.backoff import backoff
from swarm.core.errors import Unavailable
from swarm.core.wakeup import Wakeup
from swarm.store.locks import WorkerLocks

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")
Function = TypeVar("Function", bound=Callable[..., Any])
Args = TypeVarTuple("Args")
Signal = tuple[str, str]

ALONE = ""  # the track of the writes that run alone

_NUMBER = attrgetter("number")

# Set in a run's task: there, reads and writes wait out an outage of a shared store, which must not fail the run.
RETRY_IN_OUTAGE = ContextVar("retry_in_outage", default=False)


class Row(Protocol):
    def __getitem__(self, key: str | int, /) -> Any: ...
    def __iter__(self) -> Iterator[Any]: ...


class Tx(Protocol):
    """One transaction. Placeholders are `?`."""

    dialect: str  # "sqlite" or "postgres"
    now: float  # the store's clock, in seconds since 1970
    is_alone: bool  # so it holds every lock already. On SQLite it always is
    shard: int  # no other open transaction has this number, so none waits for the rows of totals that bear it
    for_update: str  # ends a SELECT, to lock its rows
    skip_locked: str  # the same, but it leaves out the rows that others have locked

    async def run(self, sql: str, *values: Any) -> int:
        """Execute a statement, and give the number of rows that it changed."""

    async def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None: ...
    async def all(self, sql: str, *values: Any) -> Sequence[Row]: ...
    async def one(self, sql: str, *values: Any) -> Row | None: ...

    async def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or `None`."""

    def signal(self, topic: str, key: str = "") -> None:
        """Tell the store's listeners, once this has committed. A signal only saves them the wait for a sweep."""

    async def lock(self, *keys: str) -> None:
        """Hold these keys until the commit. If one is taken, the operation is undone and runs again later."""

    async def try_lock(self, *keys: str) -> Collection[str]:
        """Hold those of the keys that are free, and give them."""

    def lock_store(self) -> None:
        """For the rare case that no keys cover: unless the operation runs alone, it is undone and runs again so."""

    async def each(self, function: Callable[["Tx", Item], Awaitable[T]], items: Iterable[Item]) -> list[T]:
        """Call a function for items that do not depend on each other. The calls may share round trips."""


class LoneTx:
    """The locking of a transaction that runs alone."""

    is_alone, shard, for_update, skip_locked = True, 0, "", ""

    async def lock(self, *keys: str) -> None:
        pass

    async def try_lock(self, *keys: str) -> Collection[str]:
        return keys

    def lock_store(self) -> None:
        pass

    async def each(self: Any, function: Callable[[Tx, Item], Awaitable[T]], items: Iterable[Item]) -> list[T]:
        return [await function(self, item) for item in items]


Operation = Callable[Concatenate[Tx, P], Coroutine[Any, Any, T]]
Bound = Callable[[Tx], Coroutine[Any, Any, Any]]


def concurrent(track: str, *, grouped: bool = True) -> Callable[[Function], Function]:
    """Let a write operation run beside others. It must lock, with `store.keys`, whatever it reads in order to change.

    A worker commits one group of each track at a time. Within a group, keys keep operations apart but locks on rows
    do not, so an operation that relies on those is not `grouped`.
    """

    def mark(operation: Function) -> Function:
        vars(operation).update(track=track, grouped=grouped)
        return operation

    return mark


def within_tree(operation: Function) -> Function:
    """Say that the lock on its run's tree covers this effect of a step. A step with any other effect runs alone."""
    vars(operation).update(is_within_tree=True)
    return operation


class StoreUnavailable(Unavailable):
    """The disk is full, the database locked or its server unreachable. Nothing was written."""


class Again(Exception):
    """A write is to be undone and run again, on another track if this names one. No operation catches it."""

    def __init__(self, track: str | None = None) -> None:
        self.track = track


@dataclass(slots=True)
class OpResult:
    value: Any = None
    error: Exception | None = None


@dataclass(slots=True, eq=False)
class Write:
    operation: Callable[..., Coroutine[Any, Any, Any]]
    args: tuple[Any, ...]
    future: asyncio.Future[Any]
    retry: bool
    number: int  # its place in every queue

    def __call__(self, tx: Tx) -> Coroutine[Any, Any, Any]:
        return self.operation(tx, *self.args)


GroupOutcome = tuple[list[OpResult], list[Signal]]


class Store(ABC):
    """Runs operations. Writes that arrive while a commit is under way share the next one."""

    LARGEST_GROUP = 1000
    shared = False  # whether other hosts use it too. Their signals then arrive here, and leases expire.
    lead = 0.0  # seconds by which a simulation has moved the store's clock

    def __init__(self, home: Home) -> None:
        self._locks = WorkerLocks(home.workers)
        self.trouble: str | None = None  # why writes fail at present
        self._numbers = count(1)
        self._queues: dict[str, list[Write]] = {}  # by track
        self._writers: dict[str, asyncio.Task[None]] = {}
        self._is_closing = False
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
        future, number = asyncio.get_running_loop().create_future(), next(self._numbers)
        retry = retry or (self.shared and RETRY_IN_OUTAGE.get())
        write = Write(operation, args, future, retry, -number if first else number)
        self._enqueue(write, self._track_of(write))
        return future

    async def read(self, operation: Operation[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run an operation on a snapshot, without waiting for writers."""
        result: T = await self._read(lambda tx: operation(tx, *args, **kwargs))
        return result

    async def barrier(self) -> None:
        """Wait until the transactions that are writing now have ended, on every host."""
        return

    async def cut_off_silent(self) -> None:
        """End the transactions of other hosts that have gone silent while they hold locks."""
        return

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
        self._is_closing = True
        while writers := list(self._writers.values()):
            for writer in writers if self.trouble else ():
                writer.cancel()
            await asyncio.wait(writers)
            self._writers = {track: writer for track, writer in self._writers.items() if not writer.done()}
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
    async def _commit(self, group: list[Write], track: str) -> GroupOutcome:
        """Run operations in one transaction. One that raises leaves no trace, and does not harm the others."""

    @abstractmethod
    async def _read(self, operation: Bound) -> Any: ...

    @abstractmethod
    async def _close(self) -> None: ...

    def _track_of(self, write: Write) -> str:
        return ALONE

    async def _next_group(self, queue: list[Write], track: str) -> list[Write]:
        """Take the writes for the next commit out of a queue."""
        group, queue[: self.LARGEST_GROUP] = queue[: self.LARGEST_GROUP], []
        return group

    def _enqueue(self, write: Write, track: str) -> None:
        insort(self._queues.setdefault(track, []), write, key=_NUMBER)
        if track not in self._writers:
            self._writers[track] = asyncio.create_task(self._drain(track))

    async def _drain(self, track: str) -> None:
        queue, failures = self._queues[track], 0
        try:
            while queue:
                if not (group := await self._next_group(queue, track)) or await self._commit_group(group, track):
                    failures = 0
                elif queue:
                    failures += 1
                    await asyncio.sleep(backoff(failures, first=0.1, longest=1.0))
        finally:
            del self._writers[track]

    async def _commit_group(self, group: list[Write], track: str) -> bool:
        try:
            results, signals = await self._commit(group, track)
        except Exception as error:
            self._note_trouble(error)
            for write in group:
                self._conclude(write, OpResult(error=error), track)
            return False
        if self.trouble:
            log.info("The store can be written again.")
            self.trouble = None
        for write, result in zip(group, results, strict=True):
            self._conclude(write, result, track)
        self._announce(signals)
        return True

    def _conclude(self, write: Write, result: OpResult, track: str) -> None:
        if isinstance(error := result.error, Again):
            self._enqueue(write, track if error.track is None else error.track)
        elif write.retry and isinstance(error, StoreUnavailable) and not self._is_closing:
            self._enqueue(write, track)
        elif write.future.done():
            return
        elif error is None:
            write.future.set_result(result.value)
        else:
            write.future.set_exception(error)

    def _note_trouble(self, error: Exception) -> None:
        if isinstance(error, StoreUnavailable) and not self.trouble:
            log.error("%s Runs pause until it can be written again.", error)
        self.trouble = str(error)

    def _fail_queued(self, error: StoreUnavailable) -> None:
        """Fail the queued writes that do not retry, while the commit before them is blocked."""
        self._note_trouble(error)
        for track, queue in self._queues.items():
            queued, queue[:] = list(queue), []
            for write in queued:
                self._conclude(write, OpResult(error=error), track)

    def _announce(self, signals: list[Signal]) -> None:
        loop = asyncio.get_running_loop()
        for topic, key in dict.fromkeys(signals):
            for listener in (*self._listeners.get((topic, None), ()), *self._listeners.get((topic, key), ())):
                loop.call_soon(listener, key)


def marks(values: Sequence[object]) -> str:
    """The placeholders for `IN (...)`."""
    return ", ".join("?" * len(values)) or "NULL"
