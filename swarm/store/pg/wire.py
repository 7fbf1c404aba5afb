"""Talking to PostgreSQL: reconnecting, transactions with `?` placeholders, and what errors mean."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import asyncpg

from swarm.core.errors import ConfigError
from swarm.store import schema
from swarm.store.base import Bound, LoneTx, OpResult, Row, Signal, StoreUnavailable
from swarm.store.pg.url import for_driver, tls_fault

APPLICATION = f"swarm {schema.VERSION}"
CLOCK = "date_part('epoch', clock_timestamp())"
CONNECT_SECONDS = 5.0
_STATEMENT_SECONDS = 30.0  # after this much silence, a connection counts as cut
# SQLSTATE prefixes: connection, read-only standby, idle too long, login, no database, rolled back, resources,
# lock, shutdown and I/O.
_RETRYABLE = ("08", "25006", "25P03", "28", "3D", "40", "53", "55", "57", "58")
_CONTENTION = ("40001", "40P01", "55P03", "53200")  # not serialisable, deadlock, lock timeout, too many locks
# Set once connected, as a pooler refuses them at the start. A writer must see all that came before its locks.
_SETTINGS = """SET jit = off; SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '60s'; SET lock_timeout = {:.0f}"""
_PLACEHOLDER = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|(\?)""")


class LazyConnection:
    """One connection, made when it is needed and dropped at any error."""

    def __init__(self, url: str, lock_timeout: float = 0) -> None:
        self.where = re.sub(r"(?s)(?<=://).*@|\?.*", "", url)  # without credentials
        self._url, self._lock_timeout = url, lock_timeout
        self._connection: asyncpg.Connection | None = None

    @property
    def is_open(self) -> bool:
        return self._connection is not None and not self._connection.is_closed()

    @asynccontextmanager
    async def use(self) -> AsyncIterator[asyncpg.Connection]:
        """An error that leaves this block ends the connection, and with it any open transaction."""
        try:
            if self._connection is None or not self.is_open:
                self._connection = await self._connect()
            yield self._connection
        except BaseException as error:
            retryable = is_retryable(error) or (isinstance(error, Exception) and self._was_cut())
            self.drop()
            if retryable and not isinstance(error, StoreUnavailable):
                why = str(error).partition("\n")[0].rstrip(".") or "it did not answer in time"
                raise StoreUnavailable(
                    f"The store {self.where} is unavailable: {why}. Check its server, and the `store` URL."
                ) from None
            raise

    def drop(self) -> None:
        if self._connection:
            self._connection.terminate()
            self._connection = None

    def _was_cut(self) -> bool:
        return self._connection is not None and self._connection.is_closed()

    async def _connect(self) -> asyncpg.Connection:
        self.drop()
        try:
            connection: asyncpg.Connection = await asyncpg.connect(
                **for_driver(self._url, CONNECT_SECONDS),
                command_timeout=_STATEMENT_SECONDS,
                statement_cache_size=512,
                max_cached_statement_lifetime=0,
                server_settings={"application_name": APPLICATION},
            )
        except (asyncpg.UndefinedObjectError, asyncpg.InvalidParameterValueError) as error:
            raise ConfigError(f"store: the server refused a parameter of the URL: {error}. Remove it.") from None
        except FileNotFoundError:  # a certificate may be away for a moment, as it is renewed
            if fault := tls_fault(self._url):
                raise StoreUnavailable(fault) from None
            raise
        except (ValueError, OverflowError, IndexError) as error:
            if isinstance(error, OSError):  # a certificate that is not trusted
                raise
            raise ConfigError(  # the driver's own words could quote the password
                tls_fault(self._url)
                or "store: this is not a valid PostgreSQL URL. Write postgresql://user:password@host:5432/database, "
                "with any special character in the password percent-encoded."
            ) from None
        self._connection = connection  # so that an error from here on drops it
        try:
            await connection.execute(_SETTINGS.format(self._lock_timeout * 1000), timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise StoreUnavailable(
                f"The store {self.where} took the login, and then did not answer. If it is behind PgBouncer, "
                "its pool may be full: each worker needs up to 11 connections."
            ) from None
        # Sums of integers are `numeric` here, and plain numbers in SQLite.
        await connection.set_type_codec("numeric", schema="pg_catalog", encoder=str, decoder=_number)
        return connection


class PostgresTx(LoneTx):
    dialect = "postgres"

    def __init__(self, connection: asyncpg.Connection, now: float) -> None:
        self.now = now
        self.signals: list[Signal] = []
        self.changes = 0  # grows with each statement that wrote, or failed and so spoilt the transaction
        self._connection = connection

    async def run(self, sql: str, *values: Any) -> int:
        self.changes += 1
        status = await self._connection.execute(statement(sql).text, *map(storable, values))
        rows = status.rpartition(" ")[2]
        self.changes -= rows == "0"
        return int(rows) if rows.isdigit() else 0

    async def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self.changes += 1
            await self._connection.executemany(statement(sql).text, [[*map(storable, row)] for row in rows])

    async def all(self, sql: str, *values: Any) -> Sequence[Row]:
        prepared = statement(sql)
        self.changes += 1
        rows = await self._connection.fetch(prepared.text, *map(storable, values))
        self.changes -= not prepared.has_written(rows)
        return rows

    async def one(self, sql: str, *values: Any) -> Row | None:
        rows = await self.all(sql, *values)
        return rows[0] if rows else None

    async def value(self, sql: str, *values: Any) -> Any:
        rows = await self.all(sql, *values)
        return rows[0][0] if rows else None

    def signal(self, topic: str, key: str = "") -> None:
        self.signals.append((topic, key))

    async def result_of(self, operation: Bound) -> OpResult:
        """Raises only if the server or the connection is at fault."""
        try:
            return OpResult(await operation(self))
        except Exception as error:
            if is_retryable(error) or self._connection.is_closed():
                raise
            return OpResult(error=error)


def storable(value: Any) -> Any:
    """PostgreSQL's text cannot hold the NUL character."""
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


def is_retryable(error: BaseException) -> bool:
    """Whether the server or the way to it is at fault, and not the statement."""
    if isinstance(error, OSError | asyncpg.exceptions.TargetServerAttributeNotMatched):
        return True
    return isinstance(error, asyncpg.PostgresError) and str(getattr(error, "sqlstate", "")).startswith(_RETRYABLE)


def is_contention(error: BaseException) -> bool:
    """Whether other transactions were in the way."""
    return getattr(error, "sqlstate", None) in _CONTENTION


def is_outage(error: BaseException, connection: asyncpg.Connection) -> bool:
    is_away = isinstance(error, StoreUnavailable) or is_retryable(error) or connection.is_closed()
    return is_away and not is_contention(error)


class Statement(NamedTuple):
    text: str
    reads: bool
    returns_changes: bool

    def has_written(self, rows: Sequence[Row]) -> bool:
        return not self.reads and (bool(rows) or not self.returns_changes)


@lru_cache(maxsize=1024)
def statement(sql: str) -> Statement:
    numbers, verb = count(1), sql.lstrip()[:6].upper()
    text = _PLACEHOLDER.sub(lambda found: f"${next(numbers)}" if found[1] else found[0], sql)
    return Statement(text, verb == "SELECT", verb in ("INSERT", "UPDATE", "DELETE") and "RETURNING" in sql)


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)
