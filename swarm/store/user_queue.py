"""Tasks that wait for room under their user's caps. They step out of their line, so that other users' tasks move on.

Each run of that user that ends or stops work lets a few back in. If they still lack room, they step out again.
"""

from collections import Counter
from collections.abc import Mapping

from swarm.core.turns import Line, Ready
from swarm.core.waits import Wait
from swarm.store.base import Row, Tx

_MOST_HELD = 500  # in one transaction
_LET_IN = 2  # more than leave, so that a user's runs grow to the room that there is
_HELD = f"hold = '{Wait.BUSY_USER}'"  # spelt out, to match the index `runs_behind_user`
_PLACED = "runs WHERE placed = 1 AND depth = 0 AND agent = ? AND user_id = ?"


class Places:
    """The places under `per_user.concurrent`, during one claim, which holds their key."""

    def __init__(self) -> None:
        self._taken: dict[tuple[str, str], int] = {}
        self._own: Counter[tuple[str, str]] = Counter()  # those that this claim has given
        self._may_hold: dict[tuple[str, str], bool] = {}

    async def take(self, tx: Tx, run: Row, line: Line, most: int | None) -> bool:
        """If the run's user has none left, hold it and their other tasks."""
        if not (most and run["user_id"]) or line.placed:
            return True
        if (key := (line.agent, run["user_id"])) not in self._taken:
            self._taken[key] = await tx.value(f"SELECT count(*) FROM {_PLACED}", *key)
        if self._taken[key] + self._own[key] < most:
            self._own[key] += 1
            return True
        if key not in self._may_hold:
            # A run that is leaving its place now would let in none of those that are held after it has looked.
            staying = len(await tx.all(f"SELECT 1 FROM {_PLACED} {tx.skip_locked}", *key))
            self._may_hold[key] = staying + self._own[key] >= most
            if self._may_hold[key]:
                await hold(tx, *key, Wait.BUSY_USER)  # also those just chosen, which their leases undo
                tx.signal("ready")  # others have moved to the front
        if self._may_hold[key]:
            await tx.run(f"UPDATE runs SET ready = NULL, {_HELD} WHERE id = ?", run["id"])
        return False


async def hold(tx: Tx, agent: str, user: str, reason: Wait, until: float | None = None) -> None:
    """Take a user's tasks out of their lines. Any beyond the limit follow when one of them reaches the front."""
    tasks = f"SELECT id FROM runs WHERE ready = {Ready.NEW} AND user_id = ? AND agent = ? AND depth = 0 LIMIT ?"
    sql = f"UPDATE runs SET ready = NULL, hold = ?, wake_at = ? WHERE id IN ({tasks} {tx.skip_locked})"
    await tx.run(sql, reason, until, user, agent, _MOST_HELD)


async def let_in(tx: Tx, agent: str, user: str, count: int = _LET_IN) -> None:
    """Put a few of a user's held tasks back in line, in the places that they had."""
    first = f"SELECT id FROM runs WHERE {_HELD} AND agent = ? AND user_id = ? ORDER BY priority DESC, seq LIMIT ?"
    ready = f"CASE WHEN status = 'queued' AND attended = 0 THEN {Ready.NEW} ELSE {Ready.WOKEN} END"
    sql = f"UPDATE runs SET ready = {ready}, hold = NULL WHERE id IN ({first} {tx.for_update})"
    if await tx.run(sql, agent, user, count):
        tx.signal("ready")


async def reconsider(tx: Tx, limits: Mapping[str, int | None]) -> None:
    """At a start or a reload. `limits` has each agent's `per_user.concurrent`."""
    await tx.run("UPDATE runs SET wake_at = ? WHERE hold = ?", tx.now, Wait.USER_CAP)
    for agent, user in await tx.all(f"SELECT DISTINCT agent, user_id FROM runs WHERE {_HELD}"):
        await let_in(tx, agent, user, limits.get(agent) or _MOST_HELD)
