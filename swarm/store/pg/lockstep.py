"""A group that runs beside others. Its operations advance together, and equal statements share a round trip.

So a hundred runs end in as many round trips as one. The operations are driven by hand: where one awaits its `Tx`, it
yields the requests that it waits for.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import asyncpg

from swarm.store.base import ALONE, Again, OpResult, Row, Signal, Tx, Write
from swarm.store.pg.alone import Attempt
from swarm.store.pg.tracks import Tracks
from swarm.store.pg.wire import CLOCK, PostgresTx, statement, storable

T = TypeVar("T")
Item = TypeVar("Item")

_TRY_LOCK = f"""SELECT ARRAY(SELECT pg_try_advisory_xact_lock(hashtextextended(key, 0)) FROM unnest($1::text[]) key),
    {CLOCK}"""


@dataclass(slots=True, eq=False)
class _Request:
    kind: Literal["run", "many", "all", "lock", "try_lock"]
    sql: str
    values: Sequence[Any]
    asker: "MemberTx"
    answer: Any = None

    def __await__(self) -> Generator[list["_Request"], None, Any]:
        while self.answer is None:
            yield [self]
        return self.answer

    @property
    def has_written(self) -> bool:
        if self.kind == "all":
            return statement(self.sql).has_written(self.answer)
        return self.kind == "many" or bool(self.answer)


class _Together(Generic[T]):
    """Awaits several at once, by yielding all that they wait for."""

    def __init__(self, parts: Iterable[Awaitable[T]]) -> None:
        self._running = {index: part.__await__() for index, part in enumerate(parts)}

    def __await__(self) -> Generator[list[_Request], None, list[T]]:
        results: dict[int, T] = {}
        try:
            while True:
                requests = []
                for index, part in list(self._running.items()):
                    try:
                        requests += part.send(None)
                    except StopIteration as done:
                        results[index] = done.value
                        del self._running[index]
                if not requests:
                    return [results[index] for index in sorted(results)]
                yield requests
        finally:
            for part in self._running.values():
                part.close()


class MemberTx:
    """One operation's view of its group's transaction."""

    dialect, is_alone, for_update, skip_locked = "postgres", False, "FOR UPDATE", "FOR UPDATE SKIP LOCKED"

    def __init__(self, write: Write, shard: int, now: float) -> None:
        self.write, self.shard, self.now = write, shard, now
        self.signals: list[Signal] = []
        self.keys: set[str] = set()
        self.has_written = False

    async def run(self, sql: str, *values: Any) -> int:
        changed: int = await _Request("run", sql, values, self)
        return changed

    async def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            await _Request("many", sql, rows, self)

    async def all(self, sql: str, *values: Any) -> Sequence[Row]:
        rows: Sequence[Row] = await _Request("all", sql, values, self)
        return rows

    async def one(self, sql: str, *values: Any) -> Row | None:
        rows = await self.all(sql, *values)
        return rows[0] if rows else None

    async def value(self, sql: str, *values: Any) -> Any:
        rows = await self.all(sql, *values)
        return rows[0][0] if rows else None

    def signal(self, topic: str, key: str = "") -> None:
        self.signals.append((topic, key))

    async def lock(self, *keys: str) -> None:
        if not self.keys.issuperset(keys):
            await _Request("lock", "", keys, self)
            if not self.keys.issuperset(keys):
                raise Again

    async def try_lock(self, *keys: str) -> Collection[str]:
        if not self.keys.issuperset(keys):
            await _Request("try_lock", "", keys, self)
        return self.keys.intersection(keys)

    def lock_store(self) -> None:
        raise Again(ALONE)

    async def each(self, function: Callable[[Tx, Item], Awaitable[T]], items: Iterable[Item]) -> list[T]:
        return await _Together(function(self, item) for item in items)

    async def result(self) -> OpResult:
        try:
            return OpResult(await self.write(self))
        except Exception as error:
            return OpResult(error=error)


class _Numbered(asyncpg.Record):
    """A row whose last column says whose it is."""

    def __iter__(self) -> Any:
        return iter(self[:-1])


class Group:
    def __init__(self, connection: asyncpg.Connection, shard: int, now: float, lead: float, tracks: Tracks) -> None:
        self._connection, self._tx = connection, PostgresTx(connection, now + lead)
        self._shard, self._lead, self._tracks = shard, lead, tracks
        self._askers: dict[str, MemberTx] = {}  # the first for each key

    async def run(self, writes: list[Write]) -> Attempt:
        """If the server refuses a statement this raises, as nobody knows whose it was."""
        members = [MemberTx(write, self._shard, self._tx.now) for write in writes]
        with closing(_Together(each.result() for each in members).__await__()) as waiting:
            try:
                while True:
                    await self._serve(next(waiting))
            except StopIteration as done:
                results: dict[Write, OpResult] = dict(zip(writes, done.value, strict=True))
        signals = [signal for each in members if results[each.write].error is None for signal in each.signals]
        writers = [each.write for each in members if each.has_written]
        return Attempt(results, signals, bool(writers), [each for each in writers if results[each].error is not None])

    async def _serve(self, requests: list[_Request]) -> None:
        """The rarest statement goes first, so that operations which took a detour catch up. Locks go last, in order."""
        alike = defaultdict(list)
        for request in requests:
            if request.sql:
                alike[request.kind, request.sql].append(request)
        await (self._execute(min(alike.values(), key=len)) if alike else self._lock(requests))

    async def _execute(self, requests: list[_Request]) -> None:
        first = requests[0]
        if first.kind == "many":
            await self._tx.many(first.sql, [row for request in requests for row in request.values])
            answers: list[Any] = [()] * len(requests)
        elif len(requests) == 1:
            answers = [await (self._tx.run if first.kind == "run" else self._tx.all)(first.sql, *first.values)]
        elif first.kind == "run":
            answers = [len(rows) for rows in await self._fetch_each(f"{first.sql}\nRETURNING 1", requests)]
        else:
            answers = await self._fetch_each(first.sql, requests)
        for request, answer in zip(requests, answers, strict=True):
            request.answer = answer
            request.asker.has_written |= request.has_written  # here, as the part that asked may never be resumed

    async def _fetch_each(self, sql: str, requests: list[_Request]) -> list[list[Row]]:
        numbered = statement(f"WITH answer AS ({sql}\n) SELECT *, ?::int FROM answer").text
        values = [(*map(storable, request.values), number) for number, request in enumerate(requests)]
        answers: list[list[Row]] = [[] for _ in requests]
        for row in await self._connection.fetchmany(numbered, values, record_class=_Numbered):
            answers[row[-1]].append(row)
        return answers

    async def _lock(self, requests: list[_Request]) -> None:
        """A key goes to the first that asks for it, unless an older write of this process still waits for it."""
        wanted, promised = [], self._tracks.promised()
        for request in requests:
            asker, request.answer = request.asker, ()
            if request.kind == "lock":
                self._tracks.note_keys(asker.write, request.values)
            for key in request.values:
                is_next = promised.get(key, asker.write.number) >= asker.write.number
                if is_next and self._askers.setdefault(key, asker) is asker:
                    wanted.append(key)
        if wanted:
            ((granted, now),) = await self._connection.fetch(_TRY_LOCK, [*map(storable, wanted)])
            for key, is_granted in zip(wanted, granted, strict=True):
                if is_granted:
                    self._askers[key].keys.add(key)
                    self._askers[key].now = now + self._lead  # no earlier than that of the key's last holder
