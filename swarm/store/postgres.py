"""The store on PostgreSQL, which many hosts share.

Each commit group holds one advisory lock from its first statement to its end. So writes are serial across hosts, as
operations assume, and ids become visible in order. A waiter terminates a lock holder that has been idle for too long.
"""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any, Self

import asyncpg
import orjson

from swarm.config.home import Home
from swarm.core.backoff import backoff
from swarm.core.errors import ConfigError
from swarm.core.task import new_id
from swarm.core.wakeup import Wakeup
from swarm.store import leases, schema
from swarm.store.base import RETRY_IN_OUTAGE, Bound, OpResult, Signal, Store, StoreUnavailable, Tx
from swarm.store.pgwire import CONNECT_SECONDS, LazyConnection, PostgresTx, is_retryable

log = logging.getLogger(__name__)

BUSY_SECONDS = 10.0
LOCK = 0x7377726D
_READERS = 4
_PING_SECONDS = 10.0
_MIGRATION_SECONDS = 24 * 3600
_NOTICE_BYTES = 7900  # a notification must stay under 8000
_NOW = "SELECT date_part('epoch', clock_timestamp())"
_EVICT = f"""SELECT pg_terminate_backend(a.pid) FROM pg_locks l JOIN pg_stat_activity a ON a.pid = l.pid
    WHERE l.locktype = 'advisory' AND l.objid = {LOCK} AND l.granted AND a.datname = current_database()
        AND a.wait_event_type = 'Client' AND a.state_change < clock_timestamp() - make_interval(secs => $1)"""
# A receipt tells whether a commit went through. `pg_xact_status` cannot: after a crash or a failover, the server
# may give a lost transaction's id to another.
_RECEIPT_AND_NOTIFY = """WITH receipt AS (
        INSERT INTO swarm_receipts VALUES ($1, $2, now())
        ON CONFLICT (writer) DO UPDATE SET number = excluded.number, at = excluded.at
    ) SELECT pg_notify('swarm', notice) FROM unnest($3::text[]) notice"""
_OWN_TABLES = """CREATE TABLE swarm_schema (version BIGINT NOT NULL); INSERT INTO swarm_schema VALUES (0);
    CREATE TABLE swarm_receipts (writer TEXT PRIMARY KEY, number BIGINT NOT NULL, at TIMESTAMPTZ NOT NULL)"""


class PostgresStore(Store):
    LARGEST_GROUP = 200  # other hosts wait meanwhile
    shared = True

    def __init__(self, url: str, home: Home, lease_seconds: float) -> None:
        super().__init__(home)
        self._id, self._numbers = new_id(), count(1)
        self._lease_seconds = lease_seconds
        self._max_idle = min(lease_seconds / 5, 3.0)  # idle seconds before the lock's holder is cut off
        settings = {
            "application_name": "swarm",
            "jit": "off",
            "default_transaction_isolation": "read committed",  # a writer must see all that came before its lock
            "lock_timeout": f"{max(10, round(self._max_idle * 500))}ms",
            "idle_in_transaction_session_timeout": "60s",
        }
        self._writing, self._notifications = LazyConnection(url, settings), LazyConnection(url, settings)
        self._readers = [LazyConnection(url, settings | {"lock_timeout": "0"}) for _ in range(_READERS)]
        self._idle_readers: asyncio.LifoQueue[LazyConnection] = asyncio.LifoQueue()
        for reader in self._readers:
            self._idle_readers.put_nowait(reader)
        self._listener: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, url: str, home: Home, lease_seconds: float) -> Self:
        store = cls(url, home, lease_seconds)
        try:
            await store._migrate()
            async with store._notifications.use() as connection:
                await connection.add_listener("swarm", store._on_notification)
        except BaseException:
            await store._close()
            raise
        store._listener = asyncio.create_task(store._keep_listening())
        return store

    async def join(self) -> str:
        self._locks.hold(worker := new_id())
        await self.write(_forget_old_receipts, retry=True)
        await self.write(leases.register, worker, self._lease_seconds, retry=True)
        return worker

    async def dead_workers(self) -> list[str]:
        """Only those of this state folder. The others' leases have to expire."""
        return [worker for worker in await self.read(leases.worker_ids) if self._locks.is_abandoned(worker)]

    async def _commit(self, group: list[Bound]) -> tuple[list[OpResult], list[Signal]]:
        if self._writing.is_open:
            try:
                return await self._try_commit(group)
            except _Busy:
                raise
            except StoreUnavailable:
                self._writing.drop()  # only the old connection may have been at fault
        return await self._try_commit(group)

    async def _try_commit(self, group: list[Bound]) -> tuple[list[OpResult], list[Signal]]:
        failed: dict[int, OpResult] = {}
        while True:
            receipt = None
            try:
                async with self._writing.use() as connection:
                    tx = await self._begin(connection)
                    if (results := await _attempt(connection, tx, group, failed)) is None:
                        await connection.execute("ROLLBACK")
                        continue
                    if tx.changes or tx.signals:
                        number, notices = next(self._numbers), list(_notices(self._id, tx.signals))
                        await connection.execute(_RECEIPT_AND_NOTIFY, self._id, number, notices)
                        receipt = number
                    await connection.execute("COMMIT")
            except StoreUnavailable:
                if receipt is None or not await self._has_committed(receipt):
                    raise
            assert results is not None
            return results, tx.signals

    async def _begin(self, connection: asyncpg.Connection) -> PostgresTx:
        """Start a transaction that holds the write lock."""
        deadline = time.monotonic() + BUSY_SECONDS
        while time.monotonic() < deadline:
            await connection.execute("BEGIN", timeout=CONNECT_SECONDS)
            try:
                locked = f"{_NOW} FROM pg_advisory_xact_lock({LOCK})"
                return PostgresTx(connection, await connection.fetchval(locked, timeout=BUSY_SECONDS))
            except asyncpg.LockNotAvailableError:
                await connection.execute("ROLLBACK")
            with suppress(asyncpg.InsufficientPrivilegeError):
                if await connection.fetchval(_EVICT, self._max_idle):
                    log.warning("Cut off a process that went silent while it held the store's write lock.")
        raise _Busy(f"The store {self._writing.where} is unavailable: another process holds its write lock.")

    async def _has_committed(self, number: int) -> bool:
        """Resolve a commit that got no answer. Once the lock is ours again, that transaction is over either way."""
        failures = 0
        while True:
            try:
                async with self._writing.use() as connection:
                    tx = await self._begin(connection)
                    latest = await tx.value("SELECT number FROM swarm_receipts WHERE writer = ?", self._id)
                    await connection.execute("ROLLBACK")
                    return bool(latest == number)
            except StoreUnavailable as error:
                self._fail_queued(error)
            await asyncio.sleep(backoff(failures := failures + 1, first=0.1, longest=1.0))

    async def _read(self, operation: Bound) -> Any:
        failures = 0
        while True:
            reader = await self._idle_readers.get()
            was_open = reader.is_open
            try:
                return await _snapshot(reader, operation)
            except StoreUnavailable:
                if not (was_open or RETRY_IN_OUTAGE.get()):
                    raise
            finally:
                self._idle_readers.put_nowait(reader)
            if not was_open:
                await asyncio.sleep(backoff(failures := failures + 1, first=0.1, longest=1.0))

    async def _close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
        if self._writing.is_open and not self.trouble:
            with suppress(StoreUnavailable, asyncpg.PostgresError):
                async with self._writing.use() as connection:
                    await connection.execute("DELETE FROM swarm_receipts WHERE writer = $1", self._id, timeout=1)
        for each in (self._writing, self._notifications, *self._readers):
            each.drop()

    async def _migrate(self) -> None:
        where = self._writing.where
        try:
            async with self._writing.use() as connection:
                if not schema.pending("postgres", await _version(connection), where):
                    return
                await self._begin(connection)
                await connection.execute("SET LOCAL lock_timeout = 0")
                if not (version := await _version(connection)):
                    await connection.execute(_OWN_TABLES)
                for number, path in schema.pending("postgres", version, where).items():
                    await connection.execute(schema.for_postgres(path), timeout=_MIGRATION_SECONDS)
                    await connection.execute("UPDATE swarm_schema SET version = $1", number)
                await connection.execute("COMMIT")
        except asyncpg.PostgresError as error:
            advice = "Give swarm a database of its own, which its user owns."
            raise ConfigError(f"Cannot set up the store {where}: {error}. {advice}") from None

    async def _keep_listening(self) -> None:
        """Signals that come while this reconnects are lost, which costs their listeners a sweep."""
        cut = Wakeup()
        while True:
            with suppress(StoreUnavailable):
                async with self._notifications.use() as connection:
                    connection.add_termination_listener(cut.set)
                    await connection.add_listener("swarm", self._on_notification)
                    while True:
                        await cut.wait(_PING_SECONDS)
                        await connection.execute("SELECT 1", timeout=CONNECT_SECONDS)
            await asyncio.sleep(1)

    def _on_notification(self, _connection: object, _pid: int, _channel: str, notice: object) -> None:
        with suppress(ValueError, TypeError):  # anybody may notify
            sender, *signals = orjson.loads(str(notice))
            if sender != self._id:
                self._announce([(topic, key) for topic, key in signals])


class _Busy(StoreUnavailable):
    pass


async def _attempt(
    connection: asyncpg.Connection, tx: PostgresTx, group: list[Bound], failed: dict[int, OpResult]
) -> list[OpResult] | None:
    """`None` if an operation raised after it had written: the group must start again without it."""
    results = []
    for index, operation in enumerate(group):
        changes = tx.changes
        results.append(result := failed.get(index) or await _run(connection, tx, operation))
        if result.error is not None and tx.changes != changes:
            failed[index] = result
            return None
    return results


async def _run(connection: asyncpg.Connection, tx: PostgresTx, operation: Bound) -> OpResult:
    """Raises only if the server or the connection is at fault."""
    try:
        return OpResult(await operation(tx))
    except Exception as error:
        if is_retryable(error) or connection.is_closed():
            raise
        return OpResult(error=error)


async def _snapshot(reader: LazyConnection, operation: Bound) -> Any:
    async with reader.use() as connection:
        await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", timeout=CONNECT_SECONDS)
        result = await _run(connection, PostgresTx(connection, await connection.fetchval(_NOW)), operation)
        await connection.execute("ROLLBACK")
    if result.error is not None:
        raise result.error
    return result.value


async def _version(connection: asyncpg.Connection) -> int:
    sql = "SELECT 1 FROM pg_tables WHERE tablename = 'swarm_schema' AND schemaname = current_schema()"
    return await connection.fetchval("SELECT version FROM swarm_schema") if await connection.fetchval(sql) else 0


async def _forget_old_receipts(tx: Tx) -> None:
    await tx.run("DELETE FROM swarm_receipts WHERE at < now() - interval '30 days'")


def _notices(sender: str, signals: list[Signal]) -> Iterator[str]:
    batch: list[Signal] = []
    size = 0
    for signal in dict.fromkeys(signals):
        if (length := len(orjson.dumps(signal)) + 1) > _NOTICE_BYTES:
            continue
        if size + length > _NOTICE_BYTES:
            yield orjson.dumps([sender, *batch]).decode()
            batch, size = [], 0
        batch.append(signal)
        size += length
    if batch:
        yield orjson.dumps([sender, *batch]).decode()
