"""Transcripts from another program. Each is a session that belongs to no run, and is only ever searched."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from swarm.core.entries import Entry
from swarm.core.text import Json
from swarm.features.memory import archive
from swarm.store import journal
from swarm.store.base import Store, Tx, marks

PREFIX = "swarm:import:"  # no task can name such a session
_BATCH = 100
_IS_IMPORTED = f"substr(s.name, 1, {len(PREFIX)}) = '{PREFIX}'"


class Transcript(NamedTuple):
    name: str
    user: str  # who may find it. "" is the owner, and the terminal
    entries: Sequence[tuple[float, Entry]]  # each with its time


async def add(store: Store, agent: str, transcript: Transcript) -> int:
    """Store the entries that are not there yet, as a transcript may have grown. Gives their number."""
    stored = await store.read(_stored, agent, name := PREFIX + transcript.name)
    count, new = stored.total(), []
    for at, entry in transcript.entries:
        stored[key := journal.encoded(entry)[:2]] -= 1
        new += [(at, entry)] * (stored[key] < 0)
    for start in range(0, len(new), _BATCH):
        if not await store.write(_append, agent, name, transcript.user, count + start, new[start : start + _BATCH]):
            return start
    return len(new)


async def of_user(tx: Tx, names: Sequence[str]) -> list[Json]:
    found = []
    for session, agent, name in await sessions_of(tx, names):
        messages = archive.transcript_of((line.at, line.entry) for line in await journal.lines(tx, session))
        found.append({"agent": agent, "session": name, "messages": messages})
    return found


async def erase(tx: Tx, names: Sequence[str]) -> None:
    for session, *_ in await sessions_of(tx, names):
        await archive.remove_session(tx, session)


async def prune(tx: Tx, keep: float, after: int) -> int | None:
    """Remove those of the next sessions that are older than `keep`. Gives where to go on, or `None` at the end."""
    sql = f"""SELECT id, (SELECT max(at) FROM journal WHERE session = s.id) FROM sessions s
              WHERE id > ? AND {_IS_IMPORTED} ORDER BY id LIMIT ?"""
    for session, latest in (rows := await tx.all(sql, after, _BATCH)):
        if latest < tx.now - keep:
            await archive.remove_session(tx, session)
    return rows[-1][0] if rows else None


async def _stored(tx: Tx, agent: str, name: str) -> Counter[tuple[str, bytes]]:
    rows = await tx.all("SELECT kind, body FROM journal WHERE session = ?", await journal.session_id(tx, agent, name))
    return Counter((kind, bytes(body)) for kind, body in rows)


async def _append(tx: Tx, agent: str, name: str, user: str, count: int, new: Sequence[tuple[float, Entry]]) -> bool:
    """False if the session no longer has `count` entries: another import is at work on it."""
    session = await journal.session_id(tx, agent, name) or await journal.start_session(tx, agent, name)
    if await tx.value("SELECT count(*) FROM journal WHERE session = ?", session) != count:
        return False
    for at, entry in new:
        sql = "INSERT INTO journal (session, run, at, kind, body, whole) VALUES (?, '', ?, ?, ?, ?) RETURNING id"
        id = await tx.value(sql, session, at or tx.now, *journal.encoded(entry))
        if said := archive.role_and_text(entry):
            await archive.add(tx, [(id, session, "", agent, user, at or tx.now, *said)])
    return True


async def sessions_of(tx: Tx, names: Sequence[str]) -> list[tuple[int, str, str]]:
    sql = f"""SELECT id, agent, name FROM sessions s WHERE {_IS_IMPORTED}
              AND (SELECT chat_user FROM archive WHERE session = s.id LIMIT 1) IN ({marks(names)}) ORDER BY id"""
    return [(id, agent, name) for id, agent, name in await tx.all(sql, *names)]
