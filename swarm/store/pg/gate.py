"""The gate: an advisory lock that concurrent transactions share, and that one which runs alone holds by itself.

So it also shows who is writing. Whoever has to wait for a process that has gone silent in there cuts it off.
"""

import asyncio
import logging
import time
from contextlib import suppress

import asyncpg

from swarm.store import schema
from swarm.store.base import StoreUnavailable, Tx
from swarm.store.pg.wire import CLOCK, CONNECT_SECONDS

log = logging.getLogger(__name__)

LOCK = 0x7377726D  # as in the function `swarm_enter`
BUSY_SECONDS = 10.0
_FIRST_WAIT = 0.25  # seconds. While a transaction waits to run alone, all others queue behind it
_LOOK_SECONDS = 0.05
_INSIDE = f"""FROM pg_locks l JOIN pg_stat_activity a ON a.pid = l.pid
    WHERE l.locktype = 'advisory' AND (l.classid, l.objid, l.objsubid) = (0, {LOCK}, 1) AND l.granted
        AND a.datname = current_database()"""
_SILENCE = "CASE WHEN a.wait_event_type = 'Client' THEN date_part('epoch', clock_timestamp() - a.state_change) END"
_CUT_OFF = f"CASE WHEN {_SILENCE} > $1 THEN pg_terminate_backend(a.pid) ELSE FALSE END"


class Busy(StoreUnavailable):
    pass


class Gate:
    def __init__(self, where: str, max_idle: float) -> None:
        self.max_idle = max_idle  # seconds of silence, after which a process may be cut off
        self.lock_timeout = max(0.01, max_idle / 2)
        self._where = where

    def busy(self) -> Busy:
        return Busy(f"The store {self._where} is unavailable: another process holds its write lock.")

    async def enter(self, connection: asyncpg.Connection, *, alone: bool) -> tuple[int, float]:
        """Begin a transaction, and give its shard and the time."""
        shard, now = await self.begin(connection, f"swarm_enter({schema.VERSION}, {alone})", alone=alone)
        return shard, now

    async def begin(self, connection: asyncpg.Connection, locking: str, *, alone: bool) -> asyncpg.Record:
        """`locking` calls a function that waits at the gate."""
        deadline = time.monotonic() + BUSY_SECONDS
        wait = min(_FIRST_WAIT, self.lock_timeout) if alone else self.lock_timeout
        while (began := time.monotonic()) < deadline:
            await connection.execute(f"BEGIN; SET LOCAL lock_timeout = {wait * 1000:.0f}", timeout=CONNECT_SECONDS)
            try:
                (row,) = await connection.fetch(f"SELECT *, {CLOCK} FROM {locking}")
                return row
            except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
                await connection.execute("ROLLBACK")
            since = began + wait / 2
            # If a holder has been silent all along, wait outside the queue, so as not to hold up the rest.
            while time.monotonic() < deadline and await self.cut_off_silent(connection) > time.monotonic() - since:
                await asyncio.sleep(_LOOK_SECONDS)
            wait = min(wait * 2, BUSY_SECONDS / 2) if alone else wait
        raise self.busy()

    async def cut_off_silent(self, connection: asyncpg.Connection) -> float:
        """End the transactions that have been silent for too long. Gives the longest silence among the rest."""
        with suppress(asyncpg.InsufficientPrivilegeError):
            rows = await connection.fetch(f"SELECT {_SILENCE}, {_CUT_OFF} {_INSIDE}", self.max_idle)
            _tell([is_cut for _, is_cut in rows])
            return max((seconds or 0.0 for seconds, is_cut in rows if not is_cut), default=0.0)
        return 0.0

    async def inside(self, tx: Tx) -> set[str]:
        """The transactions that are writing. Those that have been silent for too long are cut off."""
        rows = await tx.all(f"SELECT l.virtualtransaction, {_CUT_OFF} {_INSIDE}", self.max_idle)
        _tell([is_cut for _, is_cut in rows])
        return {transaction for transaction, _ in rows}


def _tell(cut: list[bool]) -> None:
    if any(cut):
        log.warning("Cut off a process that went silent while it held locks in the store.")
