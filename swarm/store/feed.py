"""The journal entries of a run and those below it, as one sequence that a reader can take up anywhere."""

from typing import NamedTuple

from swarm.core.entries import Entry, decode
from swarm.store import results
from swarm.store.base import Row, Tx, marks

_PAGE = 200


class Step(NamedTuple):
    position: int
    id: str
    agent: str
    root: str
    depth: int
    entry: Entry


class Page(NamedTuple):
    family: set[str]
    steps: list[Step]
    has_more: bool
    is_over: bool


async def family(tx: Tx, top: Row) -> list[Row]:
    """A run, then all those below it, each after its parent."""
    found = {top["id"]: top}
    if top["children"]:
        for row in await tx.all("SELECT * FROM runs WHERE root = ? ORDER BY seq", top["root"]):
            if row["parent"] in found:
                found[row["id"]] = row
    return list(found.values())


async def page(tx: Tx, run: str, after: int) -> Page:
    top = await results.find(tx, run)
    ids = [row["id"] for row in await family(tx, top)]
    rows = await tx.all(
        f"""SELECT j.id, r.id, r.agent, r.root, r.depth, j.kind, j.body FROM runs r
            CROSS JOIN sessions s CROSS JOIN journal j
            WHERE r.id IN ({marks(ids)}) AND s.agent = r.agent AND s.name = r.session
              AND j.session = s.id AND j.run = r.id AND j.id > ? ORDER BY j.id LIMIT ?""",
        *(*ids, after, _PAGE),
    )
    steps = [Step(at, id, agent, root, depth, decode(kind, body)) for at, id, agent, root, depth, kind, body in rows]
    return Page(set(ids), steps, len(rows) == _PAGE, top["finished"] is not None)
