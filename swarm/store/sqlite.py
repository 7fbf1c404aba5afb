"""The store on SQLite: WAL, full sync, and workers that live while they hold a kernel lock."""

import asyncio
import fcntl
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import methodcaller
from pathlib import Path
from typing import Any, Self, TypeVar

import aiosqlite

from swarm.config.home import Home
from swarm.core.errors import ConfigError
from swarm.core.task import new_id
from swarm.store import leases, schema
from swarm.store.base import Bound, GroupOutcome, LoneTx, OpResult, Row, Signal, Store, StoreUnavailable, Write

T = TypeVar("T")
BUSY_SECONDS = 10.0
_RETRYABLE = {
    sqlite3.SQLITE_BUSY: "Another process holds its write lock",
    sqlite3.SQLITE_LOCKED: "Another process holds its write lock",
    sqlite3.SQLITE_FULL: "Free some space on its disk",
    sqlite3.SQLITE_IOERR: "Check its disk, which may be full",
    sqlite3.SQLITE_CANTOPEN: "Check its permissions and its disk",
    sqlite3.SQLITE_READONLY: "Check its permissions and its disk",
}


class SqliteTx(LoneTx):
    """Its methods never suspend, so a whole group of operations runs in one call on the database's thread."""

    dialect = "sqlite"

    def __init__(self, connection: sqlite3.Connection, lead: float = 0.0) -> None:
        self._cursor = connection.cursor()
        self.now = time.time() + lead
        self.signals: list[Signal] = []

    async def run(self, sql: str, *values: Any) -> int:
        return self._cursor.execute(sql, values).rowcount

    async def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        self._cursor.executemany(sql, rows)

    async def all(self, sql: str, *values: Any) -> Sequence[Row]:
        return self._cursor.execute(sql, values).fetchall()

    async def one(self, sql: str, *values: Any) -> Row | None:
        rows = self._cursor.execute(sql, values).fetchall()
        return rows[0] if rows else None

    async def value(self, sql: str, *values: Any) -> Any:
        rows = self._cursor.execute(sql, values).fetchall()
        return rows[0][0] if rows else None

    def signal(self, topic: str, key: str = "") -> None:
        self.signals.append((topic, key))

    def drive(self, operation: Bound) -> Any:
        try:
            operation(self).send(None)
        except StopIteration as done:
            return done.value
        except BaseException:
            # A statement that failed part-way would keep its snapshot past the rollback, while the error lives.
            self._cursor.execute("SELECT 1").fetchall()
            raise
        raise RuntimeError("a store operation may await nothing but its transaction")


class _Connection(aiosqlite.Connection):
    @classmethod
    async def adopt(cls, opened: sqlite3.Connection) -> Self:
        # Where opening fails on aiosqlite's own thread, that thread can outlive the event loop and print a traceback.
        await (connection := cls(lambda: opened, iter_chunk_size=64))
        return connection

    async def on_thread(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function with the plain connection, on the thread that owns it."""
        result: T = await self._execute(function, self._conn, *args)  # type: ignore[no-untyped-call]
        return result


class SqliteStore(Store):
    def __init__(self, home: Home, writer: _Connection, reader: _Connection) -> None:
        super().__init__(home)
        self._home, self._writing, self._reading = home, writer, reader

    @classmethod
    async def open(cls, home: Home) -> Self:
        try:
            with _retryable_faults(home.database):
                writer = await _Connection.adopt(await asyncio.to_thread(_migrated, home))
                reader = await _Connection.adopt(_connect(home.database))
        except sqlite3.DatabaseError as error:
            raise ConfigError(f"Cannot open {home.database}: {error}. Restore it from a backup.") from None
        return cls(home, writer, reader)

    async def join(self) -> str:
        self._locks.hold(worker := new_id())
        await self.write(leases.register, worker, retry=True)
        return worker

    async def dead_workers(self) -> list[str]:
        workers = await self.read(leases.worker_ids)
        return [worker for worker in workers if self._locks.is_abandoned(worker) or not self._locks.exists(worker)]

    async def compact(self) -> bool:
        with _retryable_faults(self._home.database):
            return await self._writing.on_thread(_compact)

    async def _commit(self, group: list[Write], track: str) -> GroupOutcome:
        with _retryable_faults(self._home.database):
            return await self._writing.on_thread(_commit, group, self.lead)

    async def _read(self, operation: Bound) -> Any:
        with _retryable_faults(self._home.database):
            return await self._reading.on_thread(_snapshot, operation, self.lead)

    async def _close(self) -> None:
        await self._reading.close()
        await self._writing.close()


def _commit(connection: sqlite3.Connection, group: list[Write], lead: float) -> GroupOutcome:
    # Savepoints would cost every operation two statements. Instead, in the rare case that one raises after
    # it has written, the group starts again without it.
    failed: dict[int, OpResult] = {}
    while True:
        connection.execute("BEGIN IMMEDIATE")
        try:
            tx, results = SqliteTx(connection, lead), []
            for index, operation in enumerate(group):
                changes = connection.total_changes
                results.append(result := failed.get(index) or _run(tx, operation))
                if result.error is not None and (connection.total_changes != changes or not connection.in_transaction):
                    failed[index] = result
                    break
            else:
                connection.execute("COMMIT")
                return results, tx.signals
        finally:
            connection.rollback()


def _compact(connection: sqlite3.Connection) -> bool:
    connection.execute("VACUUM")
    is_blocked, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_blocked


def _run(tx: SqliteTx, operation: Bound) -> OpResult:
    """Raises only if the database is at fault."""
    try:
        return OpResult(tx.drive(operation))
    except Exception as error:
        if _advice(error):
            raise
        return OpResult(error=error)


def _snapshot(connection: sqlite3.Connection, operation: Bound, lead: float) -> Any:
    connection.execute("BEGIN")
    try:
        return SqliteTx(connection, lead).drive(operation)
    finally:
        connection.rollback()


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=BUSY_SECONDS, isolation_level=None, cached_statements=512, check_same_thread=False
    )
    connection.row_factory = sqlite3.Row
    connection.text_factory = methodcaller("decode", "utf-8", "replace")  # one damaged text spoils no listing
    return connection


def _migrated(home: Home) -> sqlite3.Connection:
    connection = _connect(home.database)
    try:
        # Processes that open a new database together take turns: switching to WAL does not wait for others.
        with (home.path / "migration.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            pending = schema.pending("sqlite", version, str(home.database))
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA journal_size_limit = 5242880")  # after a burst the WAL shrinks back
            if pending:
                scripts = "\n".join(path.read_text() for path in pending.values())
                connection.executescript(f"BEGIN IMMEDIATE;\n{scripts}\nPRAGMA user_version = {max(pending)}; COMMIT")
                schema.log_upgrade(str(home.database), version)
    except BaseException:
        connection.close()
        raise
    return connection


def _advice(error: Exception) -> str | None:
    return _RETRYABLE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)


@contextmanager
def _retryable_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if advice := _advice(error):
            raise StoreUnavailable(f"The store {path} is unavailable: {error}. {advice}.") from None
        raise
