"""Standing approvals. A grant lifts an `ask` of an agent's own permissions for one exact call, and nothing else."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from typing import Literal

from swarm.core.errors import NotFound
from swarm.core.text import Json
from swarm.core.users import session_name
from swarm.store import journal, results
from swarm.store.base import Row, Tx, marks
from swarm.store.scope import Scope

Span = Literal["once", "session", "always"]

_LIVE = "(g.session IS NULL OR s.id IS NOT NULL)"  # retention may have removed its session
_SELECT = f"SELECT g.*, s.name FROM grants g LEFT JOIN sessions s ON s.id = g.session WHERE {_LIVE}"


def digest_of(tool: str, arguments: Json) -> str:
    return hashlib.sha256(json.dumps([tool, arguments], sort_keys=True).encode()).hexdigest()


async def add(tx: Tx, request: Row, span: Span, by: str) -> str:
    """From a row of `approvals` with its run's `root`, `agent` and `user_id`. Gives the grant's id."""
    tx.lock_store()  # grants span trees
    await tx.run("DELETE FROM grants WHERE session IS NOT NULL AND session NOT IN (SELECT id FROM sessions)")
    top, session = await _top_of(tx, request["root"])
    only = session if span == "session" else None
    same = (request["digest"], request["agent"], top, request["user_id"])
    sql = "DELETE FROM grants WHERE digest = ? AND agent = ? AND top = ? AND user_id = ? AND (? = 0 OR session = ?)"
    await tx.run(sql, *same, only or 0, only or 0)  # those that this one covers
    sql = "INSERT INTO grants VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    await tx.run(sql, id := f"g{secrets.token_hex(4)}", *same, only, request["shown"], by, tx.now)
    return id


async def covering(tx: Tx, digest: str, run: Row, users: Sequence[str]) -> str | None:
    """The id of a grant for this call. `users` are the names of the run's user."""
    sql = f"""SELECT id FROM grants WHERE digest = ? AND agent = ? AND top = ? AND (session IS NULL OR session = ?)
              AND user_id IN ({marks(users)})"""
    found: str | None = await tx.value(sql, digest, run["agent"], *await _top_of(tx, run["root"]), *users)
    return found


async def standing(tx: Tx, ids: Sequence[str]) -> set[str]:
    """Those of these grants that still hold."""
    return {row["id"] for row in await tx.all(f"{_SELECT} AND g.id IN ({marks(ids)})", *ids)}


async def listing(tx: Tx, scope: Scope) -> list[Json]:
    """Oldest first."""
    rows = await tx.all(f"{_SELECT} ORDER BY g.created, g.id")
    rows = [row for row in rows if scope.users is None or row["user_id"] in scope.users]
    return [_shown(row) for row in rows if scope.agents is None or row["top"] in scope.agents]


async def revoke(tx: Tx, id: str, scope: Scope) -> Json:
    for grant in await listing(tx, scope):
        if grant["id"] == id.strip().lower():
            await tx.run("DELETE FROM grants WHERE id = ?", grant["id"])
            return grant
    raise NotFound(f"There is no grant {id[:50]!r}. The command `grants` lists them.")


async def end_session(tx: Tx, agent: str, session: str) -> None:
    await tx.run("DELETE FROM grants WHERE session = ?", await journal.session_id(tx, agent, session) or 0)


def describe(grant: Json) -> str:
    whom = f" for {grant['user']}" if grant["user"] else ""
    when = f"in session {grant['session']}" if grant["session"] else "always"
    by = grant["by"] or "a person"
    return f"{grant['id']}  {grant['agent']} may call this{whom}, {when} (by {by}):\n{grant['text']}"


async def _top_of(tx: Tx, root: str) -> tuple[str, int]:
    """A top-level run's agent and session."""
    row = await results.find(tx, root)
    session = await journal.session_id(tx, row["agent"], row["session"])
    assert session is not None
    return row["agent"], session


def _shown(row: Row) -> Json:
    whose = {
        "agent": row["agent"],
        "user": row["user_id"] or None,
        "session": row["name"] and session_name(row["name"]),
    }
    return {"id": row["id"], **whose, "text": row["shown"], "by": row["person"], "created": row["created"]}
