"""What the store knows about users besides their runs: which destinations are private, and their earlier sessions."""

from collections.abc import Sequence

from swarm.core.users import OF_USER, session_key
from swarm.store import journal, queue
from swarm.store.base import Tx, marks
from swarm.store.outbox import Destination


async def note_reader(tx: Tx, destination: Destination, user: str | None) -> None:
    """Say that only this user reads a destination, or with `None` that others do too."""
    if user is None:
        await tx.run("DELETE FROM readers WHERE lane = ? AND address = ?", *destination)
    else:
        sql = """INSERT INTO readers VALUES (?, ?, ?) ON CONFLICT (lane, address)
                 DO UPDATE SET user_id = excluded.user_id WHERE readers.user_id <> excluded.user_id"""
        await tx.run(sql, *destination, user)


async def reader_of(tx: Tx, destination: Destination) -> str | None:
    found: str | None = await tx.value("SELECT user_id FROM readers WHERE lane = ? AND address = ?", *destination)
    return found


async def read_by(tx: Tx, names: Sequence[str]) -> list[Destination]:
    """The destinations that only the user of these names reads."""
    sql = f"SELECT lane, address FROM readers WHERE user_id IN ({marks(names)}) ORDER BY lane, address"
    return [Destination(*row) for row in await tx.all(sql, *names)]


def session_named(column: str, name: str) -> tuple[str, str]:
    """A condition and its value: the session's key in `column` has this name, whichever user's it is."""
    return f"substr({column} || '{OF_USER}', 1, {len(name) + 1}) = ?", name + OF_USER


async def inherit_session(tx: Tx, agent: str, name: str, names: Sequence[str]) -> None:
    """If a user has no session of this name, hand them an idle one that they had under another of their `names`."""
    key = session_key(name, names[0])
    if await journal.session_id(tx, agent, key) or await queue.last_ticket(tx, agent, key):
        return
    for other in names[1:]:
        session = await journal.session_id(tx, agent, old := session_key(name, other))
        if not session or await queue.last_ticket(tx, agent, old):
            continue
        its_runs = "id IN (SELECT run FROM journal WHERE session = ?)"
        if other or not await tx.value(f"SELECT 1 FROM runs WHERE {its_runs} AND source <> 'cli' LIMIT 1", session):
            tx.lock_store()
            await tx.run("UPDATE sessions SET name = ? WHERE id = ?", key, session)
            await tx.run(f"UPDATE runs SET session = ? WHERE {its_runs}", key, session)
            return
