"""What runs spend: a reservation before each model call, and its settlement after."""

import time
from collections.abc import Sequence
from typing import Any

from swarm.core.budget import Account, Cap, Granted, Reached, Scope, Verdict, Wanted, check_budget
from swarm.core.entries import Tokens
from swarm.store import kv, outbox
from swarm.store.base import Row, Tx

_RESERVED = """coalesce(sum(reserved_iterations), 0), coalesce(sum(reserved_input + reserved_output), 0),
               coalesce(sum(reserved_cost), 0)"""
_BOOK = """INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (day, agent, source) DO UPDATE SET
    iterations = usage.iterations + excluded.iterations, input_tokens = usage.input_tokens + excluded.input_tokens,
    cached_tokens = usage.cached_tokens + excluded.cached_tokens,
    output_tokens = usage.output_tokens + excluded.output_tokens,
    cost = coalesce(usage.cost + excluded.cost, usage.cost, excluded.cost)"""
_MEASURES = {"iterations": 0, "tokens": 1, "cost": 2}

# An assignment to a run's row that settles its reservation; `settlement` gives the values.
SETTLE = """iterations = iterations + ?, input_tokens = input_tokens + ?, cached_tokens = cached_tokens + ?,
    output_tokens = output_tokens + ?, cost = coalesce(cost + ?, cost, ?), spent_iterations = spent_iterations + ?,
    spent_tokens = spent_tokens + ?, spent_cost = spent_cost + ?,
    reserved_iterations = 0, reserved_input = 0, reserved_output = 0, reserved_cost = 0"""


def settlement(used: Tokens, iterations: int) -> tuple[Any, ...]:
    totals = (iterations, used.input, used.cached, used.output, used.cost, used.cost)
    return (*totals, iterations, used.input + used.output, used.cost or 0.0)


def day(now: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(now))


def midnight(now: float) -> float:
    """When the next day begins."""
    return (now // 86_400 + 1) * 86_400


async def book(tx: Tx, agent: str, source: str, used: Tokens, iterations: int) -> None:
    """Add to the day's usage."""
    await tx.run(_BOOK, day(tx.now), agent, source, iterations, used.input, used.cached, used.output, used.cost)


async def charge(tx: Tx, run: Row, used: Tokens) -> None:
    """Charge a run for a call that was not an iteration, and close its reservation."""
    await tx.run(f"UPDATE runs SET {SETTLE} WHERE id = ?", *settlement(used, 0), run["id"])
    await book(tx, run["agent"], await tx.value("SELECT source FROM runs WHERE id = ?", run["root"]), used, 0)


async def forfeit(tx: Tx, run: Row) -> None:
    """Charge an open reservation in full: its call was cut short, and the provider may bill all of it."""
    if run["reserved_input"]:
        await charge(tx, run, Tokens(run["reserved_input"], 0, run["reserved_output"], run["reserved_cost"] or None))


async def reserve(tx: Tx, run: Row, wanted: Wanted, caps: Sequence[Cap]) -> Verdict:
    """Reserve what a model call may use, if that fits under every cap."""
    totals = {scope: await _totals(tx, run, scope) for scope in {cap.scope for cap in caps}}
    verdict = check_budget(wanted, [_account(cap, totals[cap.scope]) for cap in caps])
    if isinstance(verdict, Granted):
        sql = """UPDATE runs SET reserved_iterations = ?, reserved_input = ?, reserved_output = ?, reserved_cost = ?
                 WHERE id = ?"""
        await tx.run(sql, int(wanted.iteration), wanted.input, verdict.output, wanted.cost(verdict.output), run["id"])
    elif isinstance(verdict, Reached) and verdict.cap.scope == "day":
        await _alert_once_a_day(tx, run["agent"], verdict.cap)
    return verdict


async def day_accounts(tx: Tx, agent: str, caps: Sequence[Cap]) -> list[Account]:
    totals = await _day_totals(tx, agent)
    return [_account(cap, totals) for cap in caps]


async def report(tx: Tx, since: str) -> list[dict[str, Any]]:
    """Usage by day, agent and source."""
    names = ("day", "agent", "source", "iterations", "input_tokens", "cached_tokens", "output_tokens", "cost")
    rows = await tx.all(f"SELECT {', '.join(names)} FROM usage WHERE day >= ? ORDER BY day, agent, source", since)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _account(cap: Cap, totals: tuple[float, ...]) -> Account:
    spent, reserved = totals[_MEASURES[cap.measure] :: 3]
    return cap, spent, reserved


async def _day_totals(tx: Tx, agent: str) -> tuple[float, ...]:
    sql = """SELECT 0, coalesce(sum(input_tokens + output_tokens), 0), coalesce(sum(cost), 0)
             FROM usage WHERE day = ? AND agent = ?"""
    (spent,) = await tx.all(sql, day(tx.now), agent)
    # A run that has ended has no worker. It is pinned to the one that makes a call for it.
    sql = f"SELECT {_RESERVED} FROM runs WHERE agent = ? AND "
    holders = f"{sql} worker IS NOT NULL UNION ALL {sql} pinned IS NOT NULL AND worker IS NULL"
    held = await tx.all(holders, agent, agent)
    return tuple(map(float, (*spent, *map(sum, zip(*held, strict=True)))))


async def _totals(tx: Tx, run: Row, scope: Scope) -> tuple[float, ...]:
    """Iterations, tokens and cost that are spent, then the same three that are reserved."""
    if scope == "day":
        return await _day_totals(tx, run["agent"])
    if scope == "tree" and (run["depth"] or run["children"]):
        sql = f"SELECT sum(spent_iterations), sum(spent_tokens), sum(spent_cost), {_RESERVED} FROM runs WHERE root = ?"
        return tuple(map(float, (await tx.all(sql, run["root"]))[0]))
    return (run["spent_iterations"], run["spent_tokens"], run["spent_cost"], 0, 0, 0)


async def _alert_once_a_day(tx: Tx, agent: str, cap: Cap) -> None:
    if await kv.get(tx, f"capped:{agent}") != day(tx.now):
        await kv.put(tx, f"capped:{agent}", day(tx.now))
        text = f"Agent {agent} has reached {cap.name} ({cap.limit:g}). Its tasks stay queued until midnight UTC."
        await outbox.alert(tx, f"daily:{agent}", text)
