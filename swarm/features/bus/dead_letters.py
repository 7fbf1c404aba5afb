"""Dead letters: messages that could not become tasks."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import orjson

from swarm.core.errors import NotFound
from swarm.store import outbox
from swarm.store.base import Tx
from swarm.store.outbox import Destination

SHOWN_BYTES = 200


@dataclass(frozen=True, slots=True)
class DeadLetter:
    id: str
    agent: str
    reply: str | None
    error: str
    reason: str
    payload: bytes

    def notice(self, task: str | None) -> bytes:
        """For its sender, who knows it by the task's id."""
        fields = {"id": task, "agent": self.agent, "status": "failed", "error": self.error, "reason": self.reason}
        start = self.payload[:SHOWN_BYTES].decode(errors="replace")
        return orjson.dumps(fields | {"dead_letter": self.id, "payload": start})


async def add(tx: Tx, letter: DeadLetter, notice: bytes, tell: Sequence[Destination], keep: int) -> None:
    """Keep a letter and send the notice, once however often it is delivered."""
    sql = """INSERT INTO dead_letters (id, agent, reply, error, reason, payload, created) VALUES (?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT DO NOTHING RETURNING seq"""
    seq = await tx.value(sql, *astuple(letter), tx.now)
    if seq is not None:
        await tx.run("DELETE FROM dead_letters WHERE seq <= ?", seq - keep)
        for destination in tell:
            await outbox.add(tx, destination, "notice", notice)


async def find(tx: Tx, id: str) -> DeadLetter:
    row = await tx.one("SELECT id, agent, reply, error, reason, payload FROM dead_letters WHERE id = ?", id)
    if row is None:
        raise NotFound(f"There is no dead letter {id[:200]!r}. `swarm dead list` shows them.")
    return DeadLetter(*row)


async def listing(tx: Tx) -> list[dict[str, Any]]:
    """Newest first, each with the start of its payload."""
    rows = await tx.all(
        f"""SELECT id, agent, error, reason, created, length(payload) AS bytes,
               substr(payload, 1, {SHOWN_BYTES}) AS start FROM dead_letters ORDER BY seq DESC"""
    )
    names = ("id", "agent", "error", "reason", "created", "bytes")
    return [
        {name: row[name] for name in names} | {"payload": (row["start"] or b"").decode(errors="replace")}
        for row in rows
    ]


async def count(tx: Tx) -> int:
    return int(await tx.value("SELECT count(*) FROM dead_letters"))


async def remove(tx: Tx, id: str) -> None:
    await tx.run("DELETE FROM dead_letters WHERE id = ?", id)
