"""A session's append-only list of entries."""

from collections.abc import Sequence
from typing import NamedTuple

from swarm.core.entries import Entry, decode
from swarm.store.base import Tx

Encoded = tuple[str, bytes]


class Line(NamedTuple):
    id: int
    run: str
    at: float
    entry: Entry


async def session_id(tx: Tx, agent: str, name: str) -> int | None:
    found: int | None = await tx.value("SELECT id FROM sessions WHERE agent = ? AND name = ?", agent, name)
    return found


async def start_session(tx: Tx, agent: str, name: str) -> int:
    created: int = await tx.value("INSERT INTO sessions (agent, name) VALUES (?, ?) RETURNING id", agent, name)
    return created


async def append(tx: Tx, session: int, run: str, entries: Sequence[Encoded]) -> None:
    await tx.many(
        "INSERT INTO journal (session, run, at, kind, body) VALUES (?, ?, ?, ?, ?)",
        [(session, run, tx.now, kind, body) for kind, body in entries],
    )


async def lines(tx: Tx, session: int, after: int = 0) -> list[Line]:
    rows = await tx.all(
        "SELECT id, run, at, kind, body FROM journal WHERE session = ? AND id > ? ORDER BY id", session, after
    )
    return [Line(id, run, at, decode(kind, body)) for id, run, at, kind, body in rows]


async def checkpoint(tx: Tx, session: int, saved: bytes) -> None:
    """Keep what stands for all entries before the session's latest `Begun`."""
    sql = "SELECT id FROM journal WHERE session = ? AND kind = 'Begun' ORDER BY id DESC LIMIT 1"
    begun = await tx.value(sql, session)
    await tx.run("UPDATE sessions SET checkpoint = ?, checkpointed = ? WHERE id = ?", saved, begun - 1, session)


async def since_checkpoint(tx: Tx, session: int) -> tuple[bytes | None, list[Line]]:
    ((saved, covered),) = await tx.all("SELECT checkpoint, checkpointed FROM sessions WHERE id = ?", session)
    return saved, await lines(tx, session, covered)


async def lines_of_run(tx: Tx, run: str, after: int = 0) -> list[Line]:
    """The whole journal of a run's session, other runs' lines included."""
    session = await tx.value(
        "SELECT s.id FROM runs r JOIN sessions s ON s.agent = r.agent AND s.name = r.session WHERE r.id = ?", run
    )
    return await lines(tx, session, after) if session else []
