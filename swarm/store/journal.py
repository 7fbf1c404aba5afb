"""A session's append-only list of entries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import orjson

from swarm.core.entries import Entry, Forked, ToolResult, Untrusted, decode, encode
from swarm.store.base import Store, Tx, within_tree

Encoded = tuple[str, bytes, bytes | None]  # tag, body, and a result's whole output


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


def encoded(entry: Entry) -> Encoded:
    if isinstance(entry, ToolResult) and entry.whole is not None:
        return (*encode(replace(entry, whole=None)), entry.whole.encode())
    return (*encode(entry), None)


def decoded(tag: str, body: bytes, whole: bytes | None) -> Entry:
    if isinstance(entry := decode(tag, body), ToolResult) and whole is not None:
        entry.whole = whole.decode()
    return entry


async def append(tx: Tx, session: int, run: str, entries: Sequence[Encoded]) -> None:
    sql = "INSERT INTO journal (session, run, at, kind, body, whole) VALUES (?, ?, ?, ?, ?, ?)"
    await tx.many(sql, [(session, run, tx.now, *entry) for entry in entries])


async def latest(tx: Tx) -> int:
    """The id of the newest entry in any session. Lower ones may yet commit in other trees, unless this runs alone."""
    return await tx.value("SELECT max(id) FROM journal") or 0


async def settled(store: Store) -> int:
    """The `latest` id, given once no lower one can appear. A cursor over the whole journal may go this far."""
    last = await store.read(latest)
    await store.barrier()
    return last


async def lines(tx: Tx, session: int, after: int = 0, *, whole: bool = False) -> list[Line]:
    """With `whole`, results that were cut come with their whole outputs."""
    sql = f"SELECT id, run, at, kind, body, {'whole' if whole else 'NULL'} FROM journal WHERE session = ? AND id > ?"
    rows = await tx.all(f"{sql} ORDER BY id", session, after)
    return [Line(id, run, at, decoded(*entry)) for id, run, at, *entry in rows]


@within_tree
async def checkpoint(tx: Tx, session: int, saved: bytes) -> None:
    """Store a checkpoint of all entries before the session's latest `Begun`."""
    sql = "SELECT id FROM journal WHERE session = ? AND kind = 'Begun' ORDER BY id DESC LIMIT 1"
    begun = await tx.value(sql, session)
    await tx.run("UPDATE sessions SET checkpoint = ?, checkpointed = ? WHERE id = ?", saved, begun - 1, session)


async def since_checkpoint(tx: Tx, session: int) -> tuple[bytes | None, list[Line]]:
    ((saved, covered),) = await tx.all("SELECT checkpoint, checkpointed FROM sessions WHERE id = ?", session)
    return saved, await lines(tx, session, covered)


async def lines_of_run(tx: Tx, run: str, whole: bool = False) -> list[Line]:
    """The whole journal of a run's session, other runs' lines included."""
    sql = "SELECT s.id FROM runs r JOIN sessions s ON s.agent = r.agent AND s.name = r.session WHERE r.id = ?"
    session = await tx.value(sql, run)
    return await lines(tx, session, whole=whole) if session else []


async def fork_of(tx: Tx, session: int) -> Forked | None:
    row = await tx.one("SELECT kind, body FROM journal WHERE session = ? AND kind = 'Forked'", session)
    return entry if row and isinstance(entry := decode(*row), Forked) else None


async def result_of(tx: Tx, session: int, call: str, before: int = 1 << 62) -> ToolResult | None:
    """A call's result with its whole output, found without decoding the rest of the journal."""
    start = b'{"call":%b,' % orjson.dumps(call)  # `call` is the first field of a result
    sql = """SELECT kind, body, whole FROM journal WHERE session = ? AND kind = 'ToolResult' AND substr(body, 1, ?) = ?
             AND id < ? ORDER BY id LIMIT 1"""
    row = await tx.one(sql, session, len(start), start, before)
    if row is None and (fork := await fork_of(tx, session)) and fork.position < before:
        return await result_of(tx, fork.session, call, fork.position)
    return entry if row and isinstance(entry := decoded(*row), ToolResult) else None


async def untrusted_sources_at(tx: Tx, *lines: int) -> list[str]:
    """The sources that their sessions had read as of these lines.

    A mark may follow the text that it is for, as with a task or a steer, but it precedes the model's reply to that.
    """
    sources = []
    for line in lines:
        for session, run in await tx.all("SELECT session, run FROM journal WHERE id = ?", line):
            sql = "SELECT id, kind, body FROM journal WHERE session = ? AND kind = 'Untrusted' ORDER BY id"
            if not (rows := await tx.all(sql, session)):
                continue
            first = "SELECT id FROM journal WHERE session = ? AND {} ORDER BY id LIMIT 1"
            begun = await tx.value(first.format("kind = 'Begun' AND run = ?"), session, run)
            reply = await tx.value(first.format("kind = 'Reply' AND id >= ?"), session, max(line, begun or 0))
            found = [decode(kind, body) for id, kind, body in rows if reply is None or id < reply]
            sources += [each.source for each in found if isinstance(each, Untrusted)]
    return list(dict.fromkeys(sources))


async def untrusted_sources(tx: Tx, *runs: str) -> list[str]:
    """The sources of untrusted text that these runs' sessions have read. Whoever reads their words inherits them."""
    sql = """SELECT j.kind, j.body FROM runs r JOIN sessions s ON s.agent = r.agent AND s.name = r.session
             JOIN journal j ON j.session = s.id AND j.kind = 'Untrusted' WHERE r.id = ? ORDER BY j.id"""
    found = [decode(*row) for run in dict.fromkeys(runs) for row in await tx.all(sql, run)]
    return list(dict.fromkeys(each.source for each in found if isinstance(each, Untrusted)))
