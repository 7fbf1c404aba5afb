"""Copying a SQLite store into an empty PostgreSQL database: every table, in one transaction, read back and compared."""

import hashlib
import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

import asyncpg

from swarm.config.home import Home
from swarm.core.errors import ConfigError, SwarmError
from swarm.store.pg.gate import LOCK
from swarm.store.pg.wire import LazyConnection, is_retryable, storable

_BATCH = 500
_SECONDS = 3600
# Each database has a search index of its own kind, which it builds from the journal.
_INDEX_TABLES = re.compile(r"archive(_words.*)?")
_NOT_COPIED = {"facts": "WHERE name <> 'archive:indexed'"}
_SEEDED = ("counters",)


@dataclass(slots=True)
class Tally:
    """Rows, in whatever order."""

    rows: int = 0
    digest: int = 0

    def add(self, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.rows += 1
            self.digest += int.from_bytes(hashlib.sha256(repr(tuple(row)).encode()).digest())


async def copy(home: Home, url: str) -> dict[str, int]:
    """Both schemas are up to date by now. Gives the rows of each table."""
    line = LazyConnection(url)
    try:
        with closing(sqlite3.connect(home.database, isolation_level=None, timeout=10)) as source:
            source.execute("BEGIN IMMEDIATE")  # nothing changes while it is copied
            async with line.use() as target:
                await target.execute(f"BEGIN; SELECT pg_advisory_xact_lock({LOCK})")
                tables = _tables(source)
                await _require_empty(target, tables, line.where)
                counts = {table: await _copy_table(source, target, table) for table in tables}
                await target.execute("ANALYZE " + ", ".join(map(_quoted, tables)), timeout=_SECONDS)
                await target.execute("COMMIT", timeout=_SECONDS)
                return counts
    except sqlite3.Error as error:
        raise SwarmError(f"Nothing was copied: cannot read {home.database}: {error}.") from None
    finally:
        line.drop()


def _tables(source: sqlite3.Connection) -> list[str]:
    names = source.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid")
    return [name for (name,) in names if not name.startswith("sqlite_") and not _INDEX_TABLES.fullmatch(name)]


async def _require_empty(target: asyncpg.Connection, tables: list[str], where: str) -> None:
    for table in tables:
        if not await target.fetchval("SELECT to_regclass($1)::text", _quoted(table)):
            raise ConfigError(f"Nothing was copied: the table {table} is not one of swarm's. Move it elsewhere first.")
        if table not in _SEEDED and await target.fetchval(f"SELECT 1 FROM {_quoted(table)} LIMIT 1"):
            raise ConfigError(f"Nothing was copied: {where} is in use (its table {table} has rows). Name an empty one.")


async def _copy_table(source: sqlite3.Connection, target: asyncpg.Connection, table: str) -> int:
    cursor = source.execute(f"SELECT * FROM {_quoted(table)} {_NOT_COPIED.get(table, '')}")
    columns, sent = [column[0] for column in cursor.description], Tally()
    try:
        await target.execute(f"DELETE FROM {_quoted(table)}")
        while batch := [tuple(map(storable, row)) for row in islice(cursor, _batch(table))]:
            sent.add(batch)
            await target.copy_records_to_table(table, records=batch, columns=columns, timeout=_SECONDS)
    except (asyncpg.PostgresError, TypeError, ValueError, OverflowError) as error:
        if is_retryable(error):
            raise
        raise SwarmError(f"Nothing was copied: PostgreSQL refused a row of the table {table}: {error}.") from None
    if await _read_back(target, table, columns) != sent:
        raise SwarmError(f"Nothing was copied: the table {table} read back differently from how it was written.")
    await _continue_ids(source, target, table, columns)
    return sent.rows


async def _read_back(target: asyncpg.Connection, table: str, columns: list[str]) -> Tally:
    found = Tally()
    select = f"SELECT {', '.join(map(_quoted, columns))} FROM {_quoted(table)}"
    await target.execute(f"DECLARE back NO SCROLL CURSOR FOR {select}")
    # The comment keeps the statement of one table from being taken for the next one's.
    while rows := await target.fetch(f"FETCH {_batch(table)} FROM back -- {table}"):
        found.add(map(tuple, rows))
    await target.execute("CLOSE back")
    return found


async def _continue_ids(source: sqlite3.Connection, target: asyncpg.Connection, table: str, columns: list[str]) -> None:
    """No id is given twice, not even that of a row that was deleted."""
    for (last,) in source.execute("SELECT seq FROM sqlite_sequence WHERE name = ? AND seq > 0", (table,)):
        sql = "SELECT setval(pg_get_serial_sequence($1, name), $2) FROM unnest($3::text[]) name"
        await target.execute(sql, _quoted(table), last, columns)


def _batch(table: str) -> int:
    """Rows at a time. Those of files are large."""
    return _BATCH // 25 if table == "file_pieces" else _BATCH


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
