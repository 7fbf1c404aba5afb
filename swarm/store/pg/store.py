"""The store on PostgreSQL: its connections, and how a group of writes commits exactly once.

A group runs in one of three ways: `alone`, beside others in `lockstep`, or as `plain_steps` in a single statement.
All pass the `gate`, and `tracks` decides which writes make up a group.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Generic, Self, TypeVar

import asyncpg

from swarm.config.home import Home
from swarm.core.backoff import backoff
from swarm.core.task import new_id
from swarm.store import leases
from swarm.store.base import ALONE, RETRY_IN_OUTAGE, Bound, GroupOutcome, OpResult, Store, StoreUnavailable, Write
from swarm.store.pg import alone, lockstep, plain_steps, receipts, upgrade
from swarm.store.pg.gate import Busy, Gate
from swarm.store.pg.receipts import Writer
from swarm.store.pg.signals import Signals
from swarm.store.pg.tracks import Tracks
from swarm.store.pg.wire import CLOCK, CONNECT_SECONDS, LazyConnection, PostgresTx, is_contention, is_outage

Pooled = TypeVar("Pooled", bound=LazyConnection)

_READERS, _WRITERS = 4, 6


class PostgresStore(Store):
    shared = True

    def __init__(self, url: str, home: Home, lease_seconds: float) -> None:
        super().__init__(home)
        self._lease_seconds = lease_seconds
        self._signals = Signals(LazyConnection(url), self._announce)
        self._gate = Gate(self._signals.line.where, max_idle=min(lease_seconds / 5, 3.0))
        self._tracks = Tracks(self._queues)
        self._writing = _Pool([Writer(url, self._gate.lock_timeout) for _ in range(_WRITERS)])
        self._reading = _Pool([LazyConnection(url) for _ in range(_READERS)])

    @classmethod
    async def open(cls, url: str, home: Home, lease_seconds: float) -> Self:
        store = cls(url, home, lease_seconds)
        try:
            async with store._writing.take() as writer:
                await upgrade.migrate(writer, store._gate)
            await store._signals.start()
        except BaseException:
            await store._close()
            raise
        return store

    async def join(self) -> str:
        self._locks.hold(worker := new_id())
        await self.write(receipts.forget_old, retry=True)
        await self.write(leases.register, worker, self._lease_seconds, retry=True)
        return worker

    async def dead_workers(self) -> list[str]:
        """Only those of this state folder. The others' leases have to expire."""
        return [worker for worker in await self.read(leases.worker_ids) if self._locks.is_abandoned(worker)]

    async def barrier(self) -> None:
        inside, looks = await self.read(self._gate.inside), 0
        while inside:
            await asyncio.sleep(backoff(looks := looks + 1, first=0.005, longest=0.1))
            inside &= await self.read(self._gate.inside)

    async def cut_off_silent(self) -> None:
        await self.read(self._gate.inside)

    def _track_of(self, write: Write) -> str:
        return plain_steps.TRACK if plain_steps.is_plain(write) else getattr(write.operation, "track", ALONE)

    def _enqueue(self, write: Write, track: str) -> None:
        super()._enqueue(write, track)
        self._tracks.wake(track)

    async def _next_group(self, queue: list[Write], track: str) -> list[Write]:
        return await self._tracks.next_group(track)

    async def _commit(self, group: list[Write], track: str) -> GroupOutcome:
        with self._tracks.committing(group):
            async with self._writing.take() as writer:
                results, signals = await self._commit_on(writer, group, track)
                self._signals.send(signals)
                if self._tracks.put_off(group, results, self._gate.busy()) > self._gate.max_idle:
                    with suppress(StoreUnavailable):
                        async with writer.use() as connection:
                            await self._gate.cut_off_silent(connection)
                return results, signals

    async def _commit_on(self, writer: Writer, group: list[Write], track: str) -> GroupOutcome:
        if writer.is_open:
            try:
                return await self._try_commit(writer, group, track)
            except Busy:
                raise
            except StoreUnavailable:
                writer.drop()  # only the old connection may have been at fault
        return await self._try_commit(writer, group, track)

    async def _try_commit(self, writer: Writer, group: list[Write], track: str) -> GroupOutcome:
        try:
            async with writer.use() as connection:
                try:
                    return await self._transact(writer, connection, group, track)
                except Exception as error:
                    if is_outage(error, connection):
                        raise
                    writer.in_doubt = None
                    await connection.execute("ROLLBACK")
                    if len(group) == 1 and not is_contention(error):
                        return [OpResult(error=error)], []
                    return self._tracks.split(group, track), []
        except StoreUnavailable:
            if outcome := await self._resolve_doubt(writer):
                return outcome
            raise

    async def _transact(
        self, writer: Writer, connection: asyncpg.Connection, group: list[Write], track: str
    ) -> GroupOutcome:
        """Without savepoints: in the rare case that an operation raises after it has written, the others run again."""
        if track == plain_steps.TRACK:
            return await plain_steps.commit(writer, connection, group, self.lead)
        left_out: dict[Write, OpResult] = {}
        while True:
            writes = [write for write in group if write not in left_out]
            shard, now = await self._gate.enter(connection, alone=track == ALONE)
            if track == ALONE:
                attempt = await alone.run(PostgresTx(connection, now + self.lead), writes)
            else:
                attempt = await lockstep.Group(connection, shard, now, self.lead, self._tracks).run(writes)
            if not attempt.spoilt_by:
                outcome = [left_out.get(write) or attempt.results[write] for write in group], attempt.signals
                return await writer.commit(connection, outcome, attempt.has_written)
            left_out |= {write: attempt.results[write] for write in attempt.spoilt_by}
            await connection.execute("ROLLBACK")

    async def _resolve_doubt(self, writer: Writer) -> GroupOutcome | None:
        """The outcome of a commit that got no answer, if it went through. That can take until the server is back."""
        failures = 0
        while writer.in_doubt:
            try:
                return await writer.resolve()
            except StoreUnavailable as error:
                self._fail_queued(error)
            await asyncio.sleep(backoff(failures := failures + 1, first=0.1, longest=1.0))
        return None

    async def _read(self, operation: Bound) -> Any:
        failures = 0
        while True:
            async with self._reading.take() as reader:
                was_open = reader.is_open
                try:
                    return await _snapshot(reader, operation, self.lead)
                except StoreUnavailable:
                    if not (was_open or RETRY_IN_OUTAGE.get()):
                        raise
            if not was_open:
                await asyncio.sleep(backoff(failures := failures + 1, first=0.1, longest=1.0))

    async def _close(self) -> None:
        await self._signals.close()
        if not self.trouble:
            await receipts.forget(self._writing.all)
        for each in (*self._writing.all, *self._reading.all):
            each.drop()


class _Pool(Generic[Pooled]):
    """The one that was used last is taken first, so a quiet process opens few."""

    def __init__(self, connections: list[Pooled]) -> None:
        self.all = connections
        self._idle: asyncio.LifoQueue[Pooled] = asyncio.LifoQueue()
        for each in connections:
            self._idle.put_nowait(each)

    @asynccontextmanager
    async def take(self) -> AsyncIterator[Pooled]:
        taken = await self._idle.get()
        try:
            yield taken
        finally:
            self._idle.put_nowait(taken)


async def _snapshot(reader: LazyConnection, operation: Bound, lead: float) -> Any:
    async with reader.use() as connection:
        await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", timeout=CONNECT_SECONDS)
        result = await PostgresTx(connection, await connection.fetchval(f"SELECT {CLOCK}") + lead).result_of(operation)
        await connection.execute("ROLLBACK")
    if result.error is not None:
        raise result.error
    return result.value
