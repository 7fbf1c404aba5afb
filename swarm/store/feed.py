"""The journal entries of a run and those below it, as one sequence that a reader can resume at any position.

Whoever appends holds the tree's lock, so within a tree the ids commit in order.
"""

from typing import NamedTuple

from swarm.core.entries import Entry, decode
from swarm.core.text import Json
from swarm.store import journal, results
from swarm.store.base import Tx, marks

_PAGE = 200


class Item(NamedTuple):
    position: int
    id: str
    agent: str
    root: str
    depth: int
    entry: Entry
    user: str | None
    metadata: Json | None


class Page(NamedTuple):
    states: dict[str, tuple[str, int, float]]  # by run. It changes whenever that run commits, starts, parks or ends
    items: list[Item]
    has_more: bool


async def position(tx: Tx, run: str) -> int:
    """From where to read what the run's tree does from now on. The run need not exist yet."""
    if not await results.exists(tx, run):
        return await journal.latest(tx)
    sql = """SELECT max((SELECT max(id) FROM journal WHERE session = s.id)) FROM runs r
             JOIN sessions s ON s.agent = r.agent AND s.name = r.session
             WHERE r.root = (SELECT root FROM runs WHERE id = ?)"""
    return await tx.value(sql, run) or 0


async def page(tx: Tx, run: str, after: int) -> Page:
    subtree = await results.subtree(tx, await results.find(tx, run))
    states = {row["id"]: (row["status"], row["epoch"], row["spent_seconds"]) for row in subtree}
    sql = f"""SELECT j.id, r.id, r.agent, r.root, r.depth, j.kind, j.body FROM runs r
              CROSS JOIN sessions s CROSS JOIN journal j
              WHERE r.id IN ({marks(subtree)}) AND s.agent = r.agent AND s.name = r.session
                AND j.session = s.id AND j.run = r.id AND j.id > ? ORDER BY j.id LIMIT ?"""
    rows = await tx.all(sql, *states, after, _PAGE)
    metadata = results.read_metadata(await tx.value("SELECT metadata FROM tasks WHERE run = ?", run)) if rows else None
    user = subtree[0]["user_id"] or None
    items = [
        Item(at, id, agent, root, depth, decode(kind, body), user, metadata)
        for at, id, agent, root, depth, kind, body in rows
    ]
    return Page(states, items, len(rows) == _PAGE)
