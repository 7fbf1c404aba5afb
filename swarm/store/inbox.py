"""What a run has yet to read. An inbox holds journal entries, and reading moves them to the journal."""

from collections.abc import Callable

from swarm.core.entries import Entry, Message, ToolResult, decode, encode
from swarm.store import journal, turns
from swarm.store.base import Tx


async def post(tx: Tx, run: str, entry: Entry) -> bool:
    """Add an entry, and wake the run if it is parked. False if the run has ended."""
    if not await tx.run("UPDATE runs SET unread = unread + 1 WHERE id = ? AND finished IS NULL", run):
        return False
    await tx.run("INSERT INTO inbox (run, kind, body) VALUES (?, ?, ?)", run, *encode(entry))
    await turns.wake(tx, "id = ? AND status = 'waiting'", run)
    return True


async def take(tx: Tx, run: str, session: int, mask: Callable[[str], str] = str) -> list[Entry]:
    rows = await tx.all("SELECT kind, body FROM inbox WHERE run = ? ORDER BY id", run)
    mail = [decode(kind, body) for kind, body in rows]
    for entry in mail:
        if isinstance(entry, Message | ToolResult):
            entry.text = mask(entry.text)
    await journal.append(tx, session, run, [encode(entry) for entry in mail])
    await tx.run("DELETE FROM inbox WHERE run = ?", run)
    await tx.run("UPDATE runs SET unread = 0 WHERE id = ?", run)
    return mail
