"""The history of memory files and skills. A revision holds the whole file, and begins as an intent."""

from typing import Literal, NamedTuple

from swarm.core.errors import NotFound
from swarm.store.base import Tx

Action = Literal["add", "replace", "remove", "edit", "revert", "learn", "approve", "found"]
"""`found` is a change that was made outside swarm, and noticed later."""


class Change(NamedTuple):
    key: str
    action: Action
    run: str | None = None


class Revision(NamedTuple):
    id: int
    path: str
    key: str
    at: float
    run: str | None
    action: Action
    diff: str
    content: bytes | None


_SELECT = f"SELECT {', '.join(Revision._fields)} FROM revisions"
_LAST = 2**62


async def record(tx: Tx, path: str, change: Change, diff: str, content: bytes | None, *, settled: bool) -> None:
    await tx.run(
        "INSERT INTO revisions (path, key, action, run, settled, at, diff, content) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        *(path, *change, int(settled), tx.now, diff, content),
    )


async def intents(tx: Tx, path: str) -> list[Revision]:
    return [Revision(*row) for row in await tx.all(f"{_SELECT} WHERE path = ? AND settled = 0 ORDER BY id", path)]


async def settle(tx: Tx, key: str, *, happened: bool) -> None:
    await tx.run(f"{'UPDATE revisions SET settled = 1' if happened else 'DELETE FROM revisions'} WHERE key = ?", key)


async def applied(tx: Tx, key: str) -> bool:
    return bool(await tx.value("SELECT settled FROM revisions WHERE key = ?", key))


async def content(tx: Tx, path: str, before: int = _LAST) -> bytes | None:
    """The file as last recorded, or as it was before a revision."""
    sql = "SELECT content FROM revisions WHERE path = ? AND settled = 1 AND id < ? ORDER BY id DESC LIMIT 1"
    found: bytes | None = await tx.value(sql, path, before)
    return found


async def find(tx: Tx, id: int) -> Revision:
    if (row := await tx.one(f"{_SELECT} WHERE id = ? AND settled = 1", id)) is None:
        raise NotFound(f"There is no revision {id}. `swarm memory log` lists them.")
    return Revision(*row)


async def log(tx: Tx, path: str, limit: int, containing: str = "") -> list[dict[str, object]]:
    """A file's changes, newest first, without its content."""
    names = ("id", "path", "at", "run", "action", "diff")
    rows = await tx.all(
        f"""SELECT {", ".join(names)} FROM revisions WHERE path = ? AND settled = 1
            AND lower(diff) LIKE lower(?) ESCAPE '!' ORDER BY id DESC LIMIT ?""",
        path,
        "%" + containing.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%",
        limit,
    )
    return [dict(zip(names, row, strict=True)) for row in rows]
