"""Where each schedule stands, and what became of its slots."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from swarm.core.waits import Wait
from swarm.store import queue, results
from swarm.store.base import Row, Tx, marks

TickStatus = Literal["skipped", "silent", "completed", "exhausted", "failed", "cancelled"]
TRACK = "schedules"
_ENDED_JOBS_KEPT = 100  # for each agent


@dataclass(slots=True)
class State:
    """A row of `schedules`. The migration explains its fields."""

    name: str
    agent: str
    timing: str | None
    job: bytes | None
    created: float
    next_at: float | None
    paused: str | None = None
    failures: int = 0
    not_before: float = 0.0
    checked: str | None = None
    report: str | None = None
    reported: float | None = None
    report_sources: str = ""


_COLUMNS = [field.name for field in fields(State)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM schedules"
_SAVE = f"""INSERT INTO schedules ({", ".join(_COLUMNS)}) VALUES ({marks(_COLUMNS)})
    ON CONFLICT (name) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _COLUMNS[1:])}"""
_TICKS = "ticks t LEFT JOIN runs r ON r.id = t.run"
_UNSETTLED = "t.status IS NULL AND (r.finished IS NOT NULL OR r.id IS NULL)"


async def find(tx: Tx, name: str) -> State | None:
    row = await tx.one(f"{_SELECT} WHERE name = ?", name)
    return State(*row) if row else None


async def of_agents(tx: Tx, agents: Sequence[str]) -> list[State]:
    rows = await tx.all(f"{_SELECT} WHERE agent IN ({marks(agents)}) ORDER BY created, name", *agents)
    return [State(*row) for row in rows]


async def save(tx: Tx, state: State) -> None:
    await tx.run(_SAVE, *(getattr(state, name) for name in _COLUMNS))
    tx.signal("schedule")


async def slot_of(tx: Tx, run: str) -> float | None:
    slot: float | None = await tx.value("SELECT slot FROM ticks WHERE run = ?", run)
    return slot


async def end(tx: Tx, name: str) -> None:
    """Take away a job's coming slots."""
    await tx.run("UPDATE schedules SET next_at = NULL WHERE name = ?", name)
    tx.signal("schedule")


async def due(tx: Tx, agents: Sequence[str]) -> tuple[list[State], float | None]:
    """The schedules that have a slot to claim, and the seconds until another has."""
    live = f"next_at IS NOT NULL AND paused IS NULL AND agent IN ({marks(agents)})"
    rows = await tx.all(f"{_SELECT} WHERE {live} AND next_at <= ?", *agents, tx.now)
    coming = await tx.value(f"SELECT min(next_at) FROM schedules WHERE {live} AND next_at > ?", *agents, tx.now)
    return [State(*row) for row in rows], coming and coming - tx.now


async def unsettled(tx: Tx, agents: Sequence[str]) -> list[State]:
    """The schedules that have yet to learn how a run ended."""
    names = f"SELECT t.schedule FROM {_TICKS} WHERE {_UNSETTLED}"
    rows = await tx.all(f"{_SELECT} WHERE name IN ({names}) AND agent IN ({marks(agents)})", *agents)
    return [State(*row) for row in rows]


async def forget_ended_jobs(tx: Tx, agent: str) -> None:
    """Drop all but the latest of the jobs that an agent set and that have no more slots."""
    ended = "SELECT name FROM schedules WHERE agent = ? AND job IS NOT NULL AND next_at IS NULL ORDER BY created DESC"
    for (name,) in (await tx.all(ended, agent))[_ENDED_JOBS_KEPT:]:
        if not await open_runs(tx, name):
            await tx.run("DELETE FROM ticks WHERE schedule = ?", name)
            await tx.run("DELETE FROM schedules WHERE name = ?", name)


async def record(tx: Tx, name: str, slot: float, status: TickStatus, reason: str) -> None:
    """A slot that made no run."""
    await tx.run("INSERT INTO ticks (schedule, slot, status, reason) VALUES (?, ?, ?, ?)", name, slot, status, reason)


async def record_run(tx: Tx, name: str, slot: float, run: str, checked: str | None, *, behind: bool) -> None:
    """A slot whose run has just been admitted. One that is `behind` waits for `release_next`."""
    await tx.run("INSERT INTO ticks (schedule, slot, run, checked) VALUES (?, ?, ?, ?)", name, slot, run, checked)
    if behind:
        await tx.run("UPDATE runs SET ready = NULL, hold = ? WHERE id = ?", Wait.EARLIER_TICK, run)


async def is_taken(tx: Tx, run: str) -> bool:
    return bool(await tx.value("SELECT 1 FROM runs WHERE id = ? UNION SELECT 1 FROM ticks WHERE run = ?", run, run))


async def open_runs(tx: Tx, name: str) -> list[str]:
    """A schedule's runs that have not ended, oldest first."""
    sql = f"SELECT r.id FROM {_TICKS} WHERE t.schedule = ? AND t.status IS NULL AND NOT ({_UNSETTLED}) ORDER BY t.id"
    return [run for (run,) in await tx.all(sql, name)]


async def stranded(tx: Tx, agents: Sequence[str]) -> dict[str, str]:
    """By schedule, its oldest unfinished run whose agent is not among these."""
    sql = f"""SELECT t.schedule, r.id FROM ticks t JOIN runs r ON r.id = t.run
              WHERE t.status IS NULL AND r.finished IS NULL AND r.agent NOT IN ({marks(agents)}) ORDER BY t.id DESC"""
    return {row[0]: row[1] for row in await tx.all(sql, *agents)}


async def release_next(tx: Tx, name: str) -> None:
    if runs := await open_runs(tx, name):
        await results.find_locked(tx, runs[0])
        await queue.release(tx, runs[0], Wait.EARLIER_TICK)


async def endings(tx: Tx, name: str) -> Sequence[Row]:
    """How the runs of a schedule's unsettled ticks ended. A run that was deleted meanwhile counts as cancelled."""
    return await tx.all(
        f"""SELECT t.id AS tick, t.checked, coalesce(r.status, 'cancelled') AS status, r.reason, r.cause, r.finished,
                t.run, k.output FROM {_TICKS} LEFT JOIN tasks k ON k.run = t.run
            WHERE t.schedule = ? AND {_UNSETTLED} ORDER BY t.id""",
        name,
    )


async def close_tick(tx: Tx, tick: int, status: TickStatus, reason: str | None) -> None:
    await tx.run("UPDATE ticks SET status = ?, reason = ? WHERE id = ?", status, reason, tick)


async def trim_history(tx: Tx, name: str, keep: int) -> None:
    edge = await tx.value("SELECT id FROM ticks WHERE schedule = ? ORDER BY id DESC LIMIT 1 OFFSET ?", name, keep)
    if edge is not None:
        await tx.run("DELETE FROM ticks WHERE schedule = ? AND id <= ? AND status IS NOT NULL", name, edge)


async def history(tx: Tx, name: str | None, limit: int, before: int | None = None) -> list[dict[str, Any]]:
    """The ticks of one schedule or of all, newest first."""
    used = {condition: value for condition, value in (("t.schedule = ?", name), ("t.id < ?", before)) if value}
    sql = f"""SELECT t.id, t.schedule, t.slot, t.run, coalesce(t.status, r.status), coalesce(t.reason, r.reason)
              FROM {_TICKS} WHERE {" AND ".join(used) or "TRUE"} ORDER BY t.id DESC LIMIT ?"""
    rows = await tx.all(sql, *used.values(), limit)
    return [dict(zip(("id", "schedule", "slot", "run", "status", "reason"), row, strict=True)) for row in rows]


async def lag(tx: Tx, agents: Sequence[str]) -> float:
    """How late the oldest slot is that has no started run yet, or how late the latest slot's run started."""
    sql = f"""SELECT min(next_at) FROM schedules
              WHERE next_at IS NOT NULL AND paused IS NULL AND agent IN ({marks(agents)})"""
    unclaimed = await tx.value(sql, *agents)
    unstarted = await tx.value(
        """SELECT min(t.slot) FROM ticks t JOIN runs r ON r.id = t.run
           WHERE t.status IS NULL AND r.started IS NULL AND r.finished IS NULL"""
    )
    sql = "SELECT (SELECT started FROM runs WHERE id = t.run) - t.slot FROM ticks t ORDER BY t.id DESC LIMIT 1"
    latest = await tx.value(sql)
    return float(max(0, latest or 0, *(tx.now - slot for slot in (unclaimed, unstarted) if slot)))
