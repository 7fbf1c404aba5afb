"""Making or upgrading the tables, once, however many processes start together."""

import asyncpg

from swarm.core.errors import ConfigError
from swarm.store import schema
from swarm.store.pg.gate import LOCK, Gate
from swarm.store.pg.wire import APPLICATION, LazyConnection

_MIGRATION_SECONDS = 24 * 3600
_FIRST_WITH_LEASES = 7
_OWN_TABLES = """CREATE TABLE swarm_schema (version BIGINT NOT NULL); INSERT INTO swarm_schema VALUES (0);
    CREATE TABLE swarm_receipts (writer TEXT PRIMARY KEY, number BIGINT NOT NULL, at TIMESTAMPTZ NOT NULL)"""
# Either sign alone can outlast a worker: its lease after a kill, and its connections after a power cut.
_OLDER_WORKERS = """SELECT host || ' (pid ' || pid || ')' FROM workers
    WHERE seen + lease > date_part('epoch', clock_timestamp()) AND EXISTS (
        SELECT FROM pg_stat_activity
        WHERE datname = current_database() AND application_name ~ '^swarm( \\d+)?$' AND application_name <> $1
    ) ORDER BY joined"""


async def migrate(line: LazyConnection, gate: Gate) -> None:
    try:
        async with line.use() as connection:
            if not schema.pending("postgres", await _version(connection), line.where):
                return
            await gate.begin(connection, f"pg_advisory_xact_lock({LOCK})", alone=True)
            await connection.execute("SET LOCAL lock_timeout = 0")
            if not (version := await _version(connection)):
                await connection.execute(_OWN_TABLES)
            if (pending := schema.pending("postgres", version, line.where)) and version >= _FIRST_WITH_LEASES:
                await _refuse_beside_older(connection, line.where)
            for number, path in pending.items():
                await connection.execute(schema.for_postgres(path), timeout=_MIGRATION_SECONDS)
                await connection.execute("UPDATE swarm_schema SET version = $1", number)
            await connection.execute("COMMIT")
            schema.log_upgrade(line.where, version)
    except (asyncpg.DuplicatePreparedStatementError, asyncpg.InvalidSQLStatementNameError):
        raise ConfigError(f"The store {line.where} is behind a pooler. Set its `pool_mode` to session.") from None
    except asyncpg.PostgresError as error:
        advice = "Give swarm a database of its own, which its user owns."
        raise ConfigError(f"Cannot set up the store {line.where}: {error}. {advice}") from None


async def _refuse_beside_older(connection: asyncpg.Connection, where: str) -> None:
    if workers := [row[0] for row in await connection.fetch(_OLDER_WORKERS, APPLICATION)]:
        raise ConfigError(
            f"The store {where} needs an upgrade, and workers of an older swarm still use it: {', '.join(workers)}. "
            "It was left untouched. Stop them all, then try again."
        )


async def _version(connection: asyncpg.Connection) -> int:
    sql = "SELECT 1 FROM pg_tables WHERE tablename = 'swarm_schema' AND schemaname = current_schema()"
    return await connection.fetchval("SELECT version FROM swarm_schema") if await connection.fetchval(sql) else 0
