"""Triggers' debounce and rate cap. They are in the store, so they hold across restarts and across daemons."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

from swarm.store import kv
from swarm.store.base import Tx, marks

_MOST_DEBOUNCES = 10


@dataclass(frozen=True, slots=True)
class Firing:
    id: str
    agent: str
    name: str
    subject: str
    session: str | None
    prompt: str


async def offer(tx: Tx, firing: Firing, debounce: float, max_runs: int, per: float) -> int:
    """Have a run start after the debounce. Over the cap, give how many messages this period has dropped; else 0."""
    trigger, due = (firing.agent, firing.name), tx.now + debounce
    postpone = """UPDATE firings SET prompt = ?, due = CASE WHEN latest < ? THEN latest ELSE ? END
                  WHERE agent = ? AND name = ? AND subject = ? AND due > ?"""
    if debounce and await tx.run(postpone, firing.prompt, due, due, *trigger, firing.subject, tx.now):
        return 0
    key = "trigger:{}:{}".format(*trigger)
    began, runs, dropped = await kv.get(tx, key) or (0, 0, 0)
    if not began <= tx.now < began + per:
        began, runs, dropped = tx.now, 0, 0
    waiting = await tx.value("SELECT count(*) FROM firings WHERE agent = ? AND name = ?", *trigger)
    if max(runs, waiting) >= max_runs:
        await kv.put(tx, key, (began, runs, dropped + 1))
        await kv.count(tx, "triggers:dropped", 1)
        return int(dropped + 1)
    await kv.put(tx, key, (began, runs + 1, dropped))
    sql = """INSERT INTO firings (id, agent, name, subject, session, prompt, due, latest, place)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"""
    await tx.run(sql, *astuple(firing), due, tx.now + debounce * _MOST_DEBOUNCES, runs)
    tx.signal("firing")
    return 0


async def next_due(tx: Tx, agents: Sequence[str]) -> float | None:
    """Seconds until one is due."""
    due = await tx.value(f"SELECT min(due) FROM firings WHERE agent IN ({marks(agents)})", *agents)
    return None if due is None else float(due - tx.now)


async def take_due(tx: Tx, agents: Sequence[str], limit: int) -> list[Firing]:
    """Those that are due. Run as a write, it gives only what `offer` will no longer change."""
    sql = f"""SELECT id, agent, name, subject, session, prompt FROM firings
              WHERE due <= ? AND agent IN ({marks(agents)}) ORDER BY due, place LIMIT ?"""
    rows = await tx.all(sql, tx.now, *agents, limit)
    return [Firing(*row) for row in rows]


async def remove(tx: Tx, id: str) -> None:
    await tx.run("DELETE FROM firings WHERE id = ?", id)
