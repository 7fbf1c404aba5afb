"""The history of memory files and skills. A revision holds the whole file, and begins as an intent."""

from typing import Literal, NamedTuple

from swarm.core.errors import NotFound, Refused
from swarm.core.task import new_id
from swarm.store.base import Tx, concurrent

Action = Literal[
    "add", "replace", "remove", "edit", "revert", "learn", "install", "import", "approve", "reject", "found", "erase"
]
"""`found` is a change that was made outside swarm, and noticed later."""


class Change(NamedTuple):
    key: str
    action: Action
    run: str | None = None

    def companion(self, number: int) -> "Change":
        """The same change, in a further file."""
        return self._replace(key=f"{self.key}+{number}")


class Revision(NamedTuple):
    id: int
    path: str
    key: str
    at: float
    run: str | None
    action: Action
    diff: str
    content: bytes | None


class Head(NamedTuple):
    """A file's latest revision."""

    id: int = 0
    at: float = 0.0
    content: bytes | None = None
    action: Action | None = None


_SELECT = f"SELECT {', '.join(Revision._fields)} FROM revisions"
_LAST = 2**62
_BATCH = 200


async def record(tx: Tx, path: str, change: Change, diff: str, content: bytes | None, *, settled: bool) -> None:
    sql = "INSERT INTO revisions (path, key, action, run, settled, at, diff, content) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
    await tx.run(sql, path, *change, int(settled), tx.now, diff, content)


async def intents(tx: Tx, path: str) -> list[Revision]:
    return [Revision(*row) for row in await tx.all(f"{_SELECT} WHERE path = ? AND settled = 0 ORDER BY id", path)]


async def settle(tx: Tx, key: str, *, happened: bool) -> None:
    await tx.run(f"{'UPDATE revisions SET settled = 1' if happened else 'DELETE FROM revisions'} WHERE key = ?", key)


async def applied(tx: Tx, key: str) -> bool:
    return bool(await tx.value("SELECT settled FROM revisions WHERE key = ?", key))


async def content(tx: Tx, path: str, before: int = _LAST) -> bytes | None:
    """The file as last recorded, or as it was before a revision."""
    sql = "SELECT content, pruned FROM revisions WHERE path = ? AND settled = 1 AND id < ? ORDER BY id DESC LIMIT 1"
    row = await tx.one(sql, path, before)
    if row and row["pruned"]:
        raise _too_old(before)
    return row["content"] if row else None


async def head(tx: Tx, path: str) -> Head:
    sql = "SELECT id, at, content, action FROM revisions WHERE path = ? AND settled = 1 ORDER BY id DESC LIMIT 1"
    return Head(*await tx.one(sql, path) or ())


async def head_unless_applied(tx: Tx, path: str, key: str) -> Head | None:
    return None if await applied(tx, key) else await head(tx, path)


@concurrent("revisions")
async def follow(tx: Tx, path: str, parent: int, change: Change, diff: str, content: bytes | None) -> bool:
    """Record a change, unless its key is on record or another revision has come after `parent`."""
    await tx.lock("revisions")  # one key for all files, as mirrors rely on ids that commit in order
    latest = await tx.value("SELECT max(id) FROM revisions WHERE path = ? AND settled = 1", path) or 0
    if latest != parent or await applied(tx, change.key):
        return False
    await record(tx, path, change, diff, content, settled=True)
    tx.signal("revision")
    return True


async def after(tx: Tx, key: str) -> tuple[int, dict[str, str]]:
    """The id of the revision with this key, or 0, and the files changed since with their latest keys, newest last."""
    id: int = await tx.value("SELECT id FROM revisions WHERE key = ?", key) or 0
    sql = """SELECT path, key FROM revisions
             WHERE id IN (SELECT max(id) FROM revisions WHERE id > ? AND settled = 1 GROUP BY path)
             AND path NOT LIKE '/%' ORDER BY id"""
    rows = await tx.all(sql, id)
    return id, {row[0]: row[1] for row in rows}


async def had_content(tx: Tx, path: str, content: bytes, since: int) -> bool:
    """Whether the file had this content at the time of revision `since`, or at any later time."""
    first = await tx.value("SELECT max(id) FROM revisions WHERE path = ? AND settled = 1 AND id <= ?", path, since)
    sql = "SELECT 1 FROM revisions WHERE path = ? AND settled = 1 AND id >= ? AND content = ? LIMIT 1"
    return bool(await tx.value(sql, path, first or 0, content))


async def paths(tx: Tx, folder: str) -> list[str]:
    """The files in a folder that have a revision, even if it removed them."""
    sql = "SELECT DISTINCT path FROM revisions WHERE path > ? AND path < ?"
    return [row[0] for row in await tx.all(sql, f"{folder}/", f"{folder}0")]


async def companions(tx: Tx, key: str) -> list[Revision]:
    """What a change did to other files."""
    rows = await tx.all(f"{_SELECT} WHERE key > ? AND key < ? AND settled = 1 ORDER BY id", f"{key}+", f"{key},")
    return [Revision(*row) for row in rows]


async def find(tx: Tx, id: int) -> Revision:
    if (row := await tx.one(f"{_SELECT} WHERE id = ? AND settled = 1", id)) is None:
        raise NotFound(f"There is no revision {id}. `swarm memory log` lists them.")
    if await tx.value("SELECT pruned FROM revisions WHERE id = ?", id):
        raise _too_old(id)
    return Revision(*row)


async def prune(tx: Tx, keep: float, after: int) -> int | None:
    """Drop the content of the next versions that were replaced more than `keep` ago. Gives where to go on.

    The rows stay: they trace old facts, and their keys keep a change from being applied again.
    """
    sql = """UPDATE revisions SET pruned = 1, content = NULL WHERE id IN (
                 SELECT id FROM revisions old WHERE id > ? AND settled = 1 AND pruned = 0 AND ? > (
                     SELECT at FROM revisions WHERE path = old.path AND settled = 1 AND id > old.id ORDER BY id LIMIT 1)
                 ORDER BY id LIMIT ?) RETURNING id"""
    rows = await tx.all(sql, after, tx.now - keep, _BATCH)
    return max((row[0] for row in rows), default=None)


async def erase(tx: Tx, path: str, *, tell_mirrors: bool) -> None:
    """Remove a file's history. Mirrors need its rows, emptied, and a last one that has them delete the file."""
    if not tell_mirrors:
        await tx.run("DELETE FROM revisions WHERE path = ?", path)
        return
    await tx.run("UPDATE revisions SET pruned = 1, content = NULL, diff = '', run = NULL WHERE path = ?", path)
    await record(tx, path, Change(new_id(), "erase"), "", None, settled=True)
    tx.signal("revision")


async def log(tx: Tx, path: str, limit: int, containing: str = "") -> list[dict[str, object]]:
    """A file's changes, newest first, without its content."""
    names = ("id", "path", "at", "run", "action", "diff")
    sql = f"""SELECT {", ".join(names)} FROM revisions WHERE path = ? AND settled = 1
              AND lower(diff) LIKE lower(?) ESCAPE '!' ORDER BY id DESC LIMIT ?"""
    rows = await tx.all(
        sql, path, "%" + containing.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%", limit
    )
    return [dict(zip(names, row, strict=True)) for row in rows]


def _too_old(id: int) -> Refused:
    return Refused(f"Change {id} is older than retention.keep, and cannot be undone. The log still has its lines.")
