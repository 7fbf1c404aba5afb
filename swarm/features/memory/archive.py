"""The archive: the journal's messages, indexed some time after they were written."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import orjson

from swarm.core.entries import Begun, Call, Entry, Message, Reply, ToolResult
from swarm.core.text import Json, valid
from swarm.core.users import session_name
from swarm.features.memory import fulltext, words
from swarm.features.memory.conditions import Condition, all_of
from swarm.store import journal, kv
from swarm.store.base import Tx, concurrent, marks

QUOTED = "[archive]"  # opens a tool result that only repeats the archive, and so stays out of it
_CURSOR = "archive:indexed"
# On SQLite a batch shares its commit with runs' steps, so it must be short.
_BATCH_LINES = 400
_BATCH_BYTES = 256 * 1024


@dataclass(frozen=True, slots=True)
class Within:
    """The messages that a search may see. `None` sets no bound."""

    agents: Sequence[str] | None = None
    users: Sequence[str] | None = None  # the names of one user. "" is that of tasks with none
    since: float | None = None
    until: float | None = None
    asker: str | None = None  # the searching run, whose own task is left out


class Archived(NamedTuple):
    id: int
    agent: str
    session: str
    run: str
    at: float
    role: str
    text: str


class Hit(NamedTuple):
    message: Archived
    before: list[Archived]
    after: list[Archived]
    partial: bool  # it lacks some of the query's words


def role_and_text(entry: Entry) -> tuple[str, str] | None:
    """The role and text of an entry that belongs in a transcript."""
    match entry:
        case Begun():
            return "user", entry.prompt
        case Message():
            return "assistant" if entry.kind == "posted" else "user", entry.text
        case Reply():
            calls = [_call_text(call) for call in entry.calls if call.name != "session_search"]
            text = "\n".join([entry.text, *calls]).strip()
            return ("assistant", text) if text else None
        case ToolResult() if not entry.text.startswith(QUOTED):
            return "tool", entry.whole or entry.text
    return None


def transcript_of(entries: Iterable[tuple[float, Entry]]) -> list[Json]:
    """The messages among some entries, each of which comes with its time."""
    return [{"at": at, "role": said[0], "text": said[1]} for at, entry in entries if (said := role_and_text(entry))]


async def is_behind(tx: Tx) -> bool:
    return await journal.latest(tx) > await _indexed(tx)


@concurrent("cursors")
async def index(tx: Tx, until: int) -> int | None:
    """Index the next batch, up to a `journal.settled` id. Gives the id reached, or `None` if another host is at it."""
    if not await tx.try_lock(_CURSOR):
        return None
    if (end := await _batch_end(tx, cursor := await _indexed(tx), until)) is None:
        return until
    sql = """SELECT j.id, j.session, j.run, s.agent, j.at, j.kind, j.body, j.whole, t.origin
             FROM journal j JOIN sessions s ON s.id = j.session JOIN tasks t ON t.run = j.run
             WHERE j.id > ? AND j.id <= ? AND j.kind IN ('Begun', 'Message', 'Reply', 'ToolResult') ORDER BY j.id"""
    lines = await tx.all(sql, cursor, end)
    messages, user_of = [], cache(_user_of)
    for id, session, run, agent, at, kind, body, whole, origin in lines:
        if (user := user_of(origin)) is not None and (said := role_and_text(journal.decoded(kind, body, whole))):
            messages.append((id, session, run, agent, user, at, *said))
    await add(tx, messages)
    await kv.put(tx, _CURSOR, end)
    return end


async def add(tx: Tx, messages: Sequence[tuple[int, int, str, str, str, float, str, str]]) -> None:
    """Each has the id of its journal entry, and its session, run, agent, user, time, role and text."""
    await tx.many("INSERT INTO archive VALUES (?, ?, ?, ?, ?, ?, ?)", [each[:-1] for each in messages])
    await fulltext.add(tx, [(each[0], words.spaced(valid(each[-1]))) for each in messages])


async def remove_session(tx: Tx, session: int) -> None:
    """Delete a session with its journal, and its messages from the archive."""
    await fulltext.forget(tx, session)
    await tx.run("DELETE FROM archive WHERE session = ?", session)
    await tx.run("DELETE FROM journal WHERE session = ?", session)
    await tx.run("DELETE FROM sessions WHERE id = ?", session)


async def search(tx: Tx, query: str, within: Within, limit: int, context: int) -> list[Hit]:
    """The messages that hold all the query's words. Others follow if there is none, or if the query is a sentence."""
    from swarm.features.memory import questions, ranking  # their word lists are large

    if not (terms := words.terms(query)):
        return []
    await fulltext.prepare(tx)
    visible, question = _visible(within), questions.read(query)
    ids = exact = await fulltext.best(tx, terms, visible, limit)
    if not exact or (question.is_sentence and len(exact) < limit):
        ids = list(dict.fromkeys(exact + await ranking.best(tx, question, visible, limit)))[:limit]
    hits = []
    for id in ids:
        before, after = await _neighbours(tx, id, "<", within, context), await _neighbours(tx, id, ">", within, context)
        hits += [Hit(said, before[::-1], after, id not in exact) for said in await _messages(tx, "a.id = ?", id)]
    return hits


async def newest(tx: Tx, query: str, visible: Condition, most: int) -> list[int]:
    """The ids of the last messages that hold all the query's words. `visible` is a condition on `archive a`."""
    if not (terms := words.terms(query)):
        return []
    await fulltext.prepare(tx)
    return [id for id, *_ in await fulltext.holders(tx, all_of(await fulltext.phrases(tx, terms)), visible, most)]


async def message(tx: Tx, id: int) -> Archived | None:
    return next(iter(await _messages(tx, "a.id = ?", id)), None)


def _visible(within: Within) -> Condition:
    bounds = {
        "a.at >= ?": within.since,
        "a.at < ?": within.until,
        "NOT (a.run = ? AND a.role = 'user')": within.asker,
    }
    used = [Condition(sql, (value,)) for sql, value in bounds.items() if value is not None]
    for column, allowed in (("a.agent", within.agents), ("a.chat_user", within.users)):
        if allowed is not None:
            used.append(Condition(f"{column} IN ({marks(allowed)})", tuple(allowed)))
    return all_of(used)


async def _neighbours(tx: Tx, id: int, side: str, within: Within, count: int) -> list[Archived]:
    """A hit's neighbours, nearest first. In a group chat, those of other users stay hidden."""
    where, values = _visible(Within(users=within.users))
    condition = f"""a.session = (SELECT session FROM archive WHERE id = ?) AND a.id {side} ? AND {where}
                    ORDER BY a.id {"DESC" if side == "<" else "ASC"} LIMIT ?"""
    return await _messages(tx, condition, id, id, *values, count)


async def _messages(tx: Tx, condition: str, *values: object) -> list[Archived]:
    sql = f"""SELECT a.id, a.agent, s.name, a.run, a.at, j.kind, j.body, j.whole
              FROM archive a JOIN journal j ON j.id = a.id JOIN sessions s ON s.id = a.session WHERE {condition}"""
    rows = await tx.all(sql, *values)
    return [
        Archived(id, agent, session_name(session), run, at, *said)
        for id, agent, session, run, at, kind, body, whole in rows
        if (said := role_and_text(journal.decoded(kind, body, whole)))
    ]


def _user_of(origin: bytes) -> str | None:
    """`None` if it cannot be read: nobody knows then who may find the message."""
    with suppress(ValueError, AttributeError):
        return str(orjson.loads(origin).get("user") or "")
    return None


async def _indexed(tx: Tx) -> int:
    return await kv.get(tx, _CURSOR) or 0


async def _batch_end(tx: Tx, cursor: int, until: int) -> int | None:
    end, total = None, 0
    sql = """SELECT id, length(body) + coalesce(length(whole), 0) FROM journal
             WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"""
    for id, size in await tx.all(sql, cursor, until, _BATCH_LINES):
        end, total = id, total + size
        if total >= _BATCH_BYTES:
            break
    return end


def _call_text(call: Call) -> str:
    """A call without JSON's escapes, which would hide words from the index."""
    with suppress(orjson.JSONDecodeError, RecursionError):
        if isinstance(arguments := orjson.loads(call.arguments), dict):
            return f"{call.name}({', '.join(f'{name}: {value}' for name, value in arguments.items())})"
    return f"{call.name}({call.arguments})"
