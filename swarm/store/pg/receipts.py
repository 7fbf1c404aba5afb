"""Receipts tell whether a commit that got no answer went through.

Each connection numbers its commits, and a commit stores its number only over a lower one. To resolve a doubt is to
store that same number: either it is there already, or the commit can no longer succeed, however late it arrives.
`pg_xact_status` would not do: after a crash or a failover, the server may give a lost transaction's id to another.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import asyncpg

from swarm.core.task import new_id
from swarm.store.base import GroupOutcome, StoreUnavailable, Tx
from swarm.store.pg.wire import LazyConnection

_VOID = """INSERT INTO swarm_receipts AS was VALUES ($1, $2, now(), '') ON CONFLICT (writer) DO UPDATE
    SET number = $2, answer = CASE WHEN was.number = $2 THEN was.answer ELSE '' END RETURNING answer"""


class Writer(LazyConnection):
    def __init__(self, url: str, lock_timeout: float) -> None:
        super().__init__(url, lock_timeout)
        self.id, self.number, self.has_void_receipt = new_id(), 0, False
        self.in_doubt: Callable[[str], GroupOutcome] | None = None  # gives the outcome, from the receipt's answer

    async def commit(self, connection: asyncpg.Connection, outcome: GroupOutcome, has_written: bool) -> GroupOutcome:
        if not has_written:
            await connection.execute("ROLLBACK")
            return outcome
        sql = "SELECT swarm_receipt('{}', {}, 'done'); COMMIT"
        return await self.send(lambda number: connection.execute(sql.format(self.id, number)), lambda _: outcome)

    async def send(
        self, commit: Callable[[int], Awaitable[str]], outcome_of: Callable[[str], GroupOutcome]
    ) -> GroupOutcome:
        """`commit` stores a receipt with the number that it is given, and gives the same answer as that holds."""
        self.number, self.in_doubt = self.number + 1, outcome_of
        answer = await commit(self.number)
        self.in_doubt = None
        return outcome_of(answer)

    async def resolve(self) -> GroupOutcome | None:
        """The outcome of the commit in doubt, or `None` if it has failed."""
        async with self.use() as connection:
            answer = await connection.fetchval(_VOID, self.id, self.number)
        outcome_of, self.in_doubt = self.in_doubt, None
        self.has_void_receipt |= not answer
        return outcome_of(answer) if outcome_of and answer else None


async def forget(writers: Sequence[Writer]) -> None:
    """At a close. A void receipt stays, as its commit may still be on the way."""
    if opened := next((writer for writer in writers if writer.is_open), None):
        with suppress(StoreUnavailable, asyncpg.PostgresError):
            async with opened.use() as connection:
                ids = [writer.id for writer in writers if not writer.has_void_receipt]
                await connection.execute("DELETE FROM swarm_receipts WHERE writer = ANY($1)", ids, timeout=1)


async def forget_old(tx: Tx) -> None:
    await tx.run("DELETE FROM swarm_receipts WHERE at < now() - interval '30 days'")
