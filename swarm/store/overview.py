"""The store at a glance, for `swarm status` and `swarm doctor`."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from swarm.core.entries import Outage
from swarm.core.text import Json
from swarm.core.waits import Wait
from swarm.store import journal, waiting
from swarm.store.base import Tx, marks
from swarm.store.scope import EVERYTHING, Scope


class Tally(NamedTuple):
    agent: str
    status: str
    runs: int


async def unfinished(tx: Tx, scope: Scope = EVERYTHING) -> list[Tally]:
    within, values = scope.condition("runs")
    sql = f"SELECT agent, status, count(*) FROM runs WHERE finished IS NULL AND {within} GROUP BY agent, status"
    return [Tally(*row) for row in await tx.all(sql, *values)]


def totals(tallies: Sequence[Tally]) -> dict[str, int]:
    statuses = ("running", "waiting", "queued")
    return {status: sum(each.runs for each in tallies if each.status == status) for status in statuses}


def stranded(tallies: Sequence[Tally], agents: Container[str]) -> dict[str, int]:
    """Unfinished runs of each agent that is not among `agents`."""
    counts: Counter[str] = Counter()
    for each in tallies:
        if each.agent not in agents:
            counts[each.agent] += each.runs
    return dict(counts)


async def trees(tx: Tx, limit: int) -> list[Json]:
    """The unfinished runs of the oldest trees that have started. Each run lists those below it as its `children`."""
    sql = "SELECT id FROM runs WHERE finished IS NULL AND parent IS NULL AND started IS NOT NULL ORDER BY created"
    roots = [row["id"] for row in await tx.all(f"{sql} LIMIT ?", limit)]
    names = ("id", "agent", "source", "status", "hold", "iterations", "started")
    rows = await tx.all(f"SELECT * FROM runs WHERE root IN ({marks(roots)}) AND finished IS NULL ORDER BY seq", *roots)
    reasons = await waiting.reasons(tx)
    runs: dict[str, Json] = {row["id"]: {name: row[name] for name in names} | {"children": []} for row in rows}
    tops: list[Json] = []
    for row in rows:
        runs[row["id"]]["waiting_for"] = await reasons.in_full(tx, row)
        (runs[row["parent"]]["children"] if row["parent"] in runs else tops).append(runs[row["id"]])
    return tops


async def holds(tx: Tx) -> dict[str, int]:
    """How many runs wait for each reason."""
    counts: Counter[str] = Counter()
    for group in await waiting.summary(tx):
        counts[group["reason"]] += group["runs"]
    return dict(counts)


async def queue_age(tx: Tx) -> float:
    """For how long the oldest top-level task that has yet to start has been free to."""
    sql = """SELECT min(CASE WHEN not_before > created THEN not_before ELSE created END) FROM runs
             WHERE status = 'queued' AND parent IS NULL AND iterations = 0 AND resumes = 0"""
    return max(0.0, tx.now - float(await tx.value(sql) or tx.now))


async def outage(tx: Tx, root: str) -> str | None:
    """Why a run of this tree waits for a model that fails, if one does."""
    reasons = await waiting.reasons(tx)
    for run in await tx.all("SELECT * FROM runs WHERE root = ? AND status IN ('queued', 'waiting')", root):
        if (why := reasons.of(run)) and why["reason"] == Wait.MODEL:
            if run["ready"] is not None:
                return str(why["detail"])
            lines = await journal.lines_of_run(tx, run["id"])
            return next((line.entry.reason for line in reversed(lines) if isinstance(line.entry, Outage)), None)
    return None


async def unsent(tx: Tx) -> dict[str, int]:
    """Messages in the outbox, by lane."""
    return {row[0]: row[1] for row in await tx.all("SELECT lane, count(*) FROM outbox GROUP BY lane")}


async def damage(tx: Tx) -> str | None:
    """The first fault in a SQLite file, if it has one."""
    verdict = await tx.value("PRAGMA quick_check(1)") if tx.dialect == "sqlite" else "ok"
    return None if verdict == "ok" else str(verdict)


async def touch(tx: Tx) -> None:
    """A write that changes nothing."""
    await tx.run("UPDATE counters SET value = value WHERE name = 'queued'")
