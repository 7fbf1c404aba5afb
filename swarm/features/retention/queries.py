"""Removing what is older than `retention.keep`. A session goes whole or not at all, and so does a tree."""

from swarm.features.memory import archive
from swarm.store import files, journal, kv, queue
from swarm.store.base import Row, Tx

_BATCH = 100
_TABLES = ("tasks", "inbox", "listeners", "approvals", "waits", "signals", "completions", "a2a_messages", "chat_posts")


async def prune(tx: Tx, keep: float, after: int) -> int | None:
    """Look at the next top-level runs after `after`. Gives where to go on, or `None` when the rest are too young."""
    cutoff = tx.now - keep
    sql = "SELECT seq, id, agent, session, depth, created, finished FROM runs WHERE seq > ? ORDER BY seq LIMIT ?"
    rows = await tx.all(sql, after, _BATCH)
    for row in rows:
        if row["created"] >= cutoff:
            return None
        if not row["depth"] and row["finished"] and row["finished"] < cutoff and await _is_idle(tx, row, cutoff):
            await remove_tree(tx, row["id"])
    return rows[-1]["seq"] if rows else None


async def _is_idle(tx: Tx, run: Row, cutoff: float) -> bool:
    if await queue.first_in_session(tx, run["agent"], run["session"]):
        return False
    session = await journal.session_id(tx, run["agent"], run["session"])
    latest = await tx.value("SELECT at FROM journal WHERE session = ? ORDER BY id DESC LIMIT 1", session)
    return latest is None or bool(latest < cutoff)


async def remove_tree(tx: Tx, root: str) -> None:
    for id, agent, name in await tx.all("SELECT id, agent, session FROM runs WHERE root = ?", root):
        if session := await journal.session_id(tx, agent, name):
            await archive.remove_session(tx, session)
            await kv.forget(tx, f"chat:model:{agent}:{name}")
        await files.release(tx, id)
        for table in _TABLES:
            await tx.run(f"DELETE FROM {table} WHERE run = ?", id)
    await tx.run("DELETE FROM runs WHERE root = ?", root)
