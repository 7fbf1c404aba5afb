"""What a run has yet to read. An inbox holds journal entries, and reading moves them to the journal."""

from collections.abc import Callable

from swarm.core.entries import Entry, Unreadable, decode, encode
from swarm.store import journal, queue
from swarm.store.base import Tx, within_tree


@within_tree
async def post(tx: Tx, run: str, entry: Entry) -> bool:
    """Add an entry, and wake the run if it is parked. False if the run has ended."""
    if not await tx.run("UPDATE runs SET unread = unread + 1 WHERE id = ? AND finished IS NULL", run):
        return False
    await tx.run("INSERT INTO inbox (run, kind, body) VALUES (?, ?, ?)", run, *encode(entry))
    await queue.wake(tx, "id = ? AND status = 'waiting'", run)
    return True


async def take(tx: Tx, run: str, session: int, fit: Callable[[Entry], Entry] | None = None) -> list[Entry]:
    """`fit` masks each entry and cuts it to size, as its sender could not."""
    rows = await tx.all("SELECT kind, body FROM inbox WHERE run = ? ORDER BY id", run)
    entries = [fit(decode(*row)) if fit else decode(*row) for row in rows]
    await journal.append(
        tx, session, run, [journal.encoded(each) for each in entries if not isinstance(each, Unreadable)]
    )
    await tx.run("DELETE FROM inbox WHERE run = ?", run)
    await tx.run("UPDATE runs SET unread = 0 WHERE id = ?", run)
    return entries
