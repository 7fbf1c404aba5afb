"""Strangers who have been given a code, and those whom the operator has let in by it."""

import re
import secrets
from typing import Any

from swarm.config.bridges import Pairing
from swarm.core.errors import NotFound, Refused
from swarm.features.chat import queries
from swarm.store import kv, users
from swarm.store.base import Row, Tx

_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # none looks like another
_DAY = 86_400
_WRONG = "pairing:wrong"


def new_code() -> str:
    return "".join(secrets.choice(_LETTERS) for _ in range(8))


def hyphenated(code: str) -> str:
    return f"{code[:4]}-{code[4:]}"


def normalized(typed: str) -> str:
    return re.sub(r"[\s-]", "", typed).upper()


async def is_paired(tx: Tx, bridge: str, person: str) -> bool:
    sql = "SELECT 1 FROM pairings WHERE bridge = ? AND person = ? AND paired IS NOT NULL"
    return bool(await tx.value(sql, bridge, person))


async def offer(tx: Tx, bridge: str, person: str, name: str, chat: str, limits: Pairing) -> str | None:
    """A new code for a stranger, unless they have one or a limit is reached."""
    await tx.run("DELETE FROM pairings WHERE paired IS NULL AND expires <= ? AND since < ?", tx.now, tx.now - _DAY)
    known = await tx.one("SELECT * FROM pairings WHERE bridge = ? AND person = ?", bridge, person)
    if known and (known["expires"] > tx.now or known["codes"] >= limits.codes_per_day):
        return None
    sql = "SELECT count(*) FROM pairings WHERE bridge = ? AND paired IS NULL AND expires > ?"
    if await tx.value(sql, bridge, tx.now) >= limits.pending:
        return None
    code = new_code()
    sql = """INSERT INTO pairings VALUES (?, ?, ?, ?, ?, ?, ?, 1, NULL) ON CONFLICT (bridge, person) DO UPDATE SET
             name = excluded.name, chat = excluded.chat, code = excluded.code, expires = excluded.expires,
             codes = pairings.codes + 1"""
    await tx.run(sql, bridge, person, name, chat, code, tx.now + limits.expire, tx.now)
    return hyphenated(code)


async def confirm(tx: Tx, code: str, limits: Pairing) -> dict[str, Any] | None:
    """Let in whoever holds a code. A wrong one gives `None`, as raising would undo its count."""
    wrong = [at for at in await kv.get(tx, _WRONG) or () if at > tx.now - limits.expire]
    if len(wrong) >= limits.wrong_codes:
        raise Refused(
            f"Too many wrong codes: pairing.wrong_codes is {limits.wrong_codes}. "
            f"Try again in {wrong[-limits.wrong_codes] + limits.expire - tx.now:.0f} s."
        )
    sql = "UPDATE pairings SET paired = ? WHERE code = ? AND paired IS NULL AND expires > ? RETURNING *"
    row = await tx.one(sql, tx.now, normalized(code), tx.now)
    if row is None:
        await kv.put(tx, _WRONG, [*wrong, tx.now])
        return None
    await users.note_reader(tx, queries.destination(row["bridge"], row["chat"]), f"{row['bridge']}:{row['person']}")
    await queries.tell(tx, row["bridge"], row["chat"], "You are in. Please send your message again.")
    return _shown(row)


async def revoke(tx: Tx, user: str) -> dict[str, Any]:
    bridge, _, person = user.partition(":")
    row = await tx.one("DELETE FROM pairings WHERE bridge = ? AND person = ? RETURNING *", bridge, person)
    if row is None:
        raise NotFound(
            f"{user[:200]!r} has not paired. `swarm pair` lists who has; `allow` in the configuration names the rest."
        )
    return _shown(row)


async def listing(tx: Tx) -> list[dict[str, Any]]:
    sql = "SELECT * FROM pairings WHERE paired IS NOT NULL OR expires > ? ORDER BY bridge, person"
    return [_shown(row) for row in await tx.all(sql, tx.now)]


def _shown(row: Row) -> dict[str, Any]:
    """Without the code: getting it from its holder is what shows the operator who that is."""
    user, expires = f"{row['bridge']}:{row['person']}", None if row["paired"] else row["expires"]
    return {"user": user, "name": row["name"], "paired": row["paired"], "expires": expires}
