"""What runs spend: a reservation before each model call, and its settlement after."""

from collections.abc import Sequence
from typing import Any

from swarm.core.budget import Account, Cap, Granted, Reached, Scope, Verdict, Wanted, check_budget
from swarm.core.entries import Tokens
from swarm.core.periods import RENEWALS, day, first_day
from swarm.store import kv, outbox
from swarm.store.base import Row, Tx, concurrent, marks, within_tree

_RESERVED = """coalesce(sum(reserved_iterations), 0), coalesce(sum(reserved_input + reserved_output), 0),
               coalesce(sum(reserved_cost), 0)"""
_AMOUNTS = ("iterations", "input_tokens", "cached_tokens", "output_tokens", "cost")
_SUMS = ", ".join(f"sum({amount})" for amount in _AMOUNTS)
_ADD = """INSERT INTO {0} AS was VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT ({1}, shard) DO UPDATE SET
    iterations = was.iterations + excluded.iterations, input_tokens = was.input_tokens + excluded.input_tokens,
    cached_tokens = was.cached_tokens + excluded.cached_tokens,
    output_tokens = was.output_tokens + excluded.output_tokens,
    cost = coalesce(was.cost + excluded.cost, was.cost, excluded.cost)"""
_BOOK, _BOOK_TO_USER = _ADD.format("usage", "day, agent, source"), _ADD.format("user_usage", "user_id, agent, day")
_MEASURES = {"iterations": 0, "tokens": 1, "cost": 2}

# Assignments to a run's row. `settlement` gives the values of SPEND and SETTLE, and `reservation` those of RESERVE.
SPEND = """iterations = iterations + ?, input_tokens = input_tokens + ?, cached_tokens = cached_tokens + ?,
    output_tokens = output_tokens + ?, cost = coalesce(cost + ?, cost, ?), spent_iterations = spent_iterations + ?,
    spent_tokens = spent_tokens + ?, spent_cost = spent_cost + ?"""
RESERVE = "reserved_iterations = ?, reserved_input = ?, reserved_output = ?, reserved_cost = ?"
SETTLE = f"{SPEND}, {RESERVE.replace('?', '0')}"


def settlement(used: Tokens, iterations: int) -> tuple[Any, ...]:
    totals = (iterations, used.input, used.cached, used.output, used.cost, used.cost)
    return (*totals, iterations, used.input + used.output, used.cost or 0.0)


def reservation(wanted: Wanted, output: int) -> tuple[Any, ...]:
    return int(wanted.iteration), wanted.input, output, wanted.cost(output)


@concurrent("control")
async def book(tx: Tx, agent: str, source: str, used: Tokens, iterations: int, user: str | None = None) -> None:
    """Add to the day's usage."""
    amounts = iterations, used.input, used.cached, used.output, used.cost, tx.shard
    await tx.run(_BOOK, day(tx.now), agent, source, *amounts)
    if user:
        await tx.run(_BOOK_TO_USER, user, agent, day(tx.now), *amounts)


async def charge(tx: Tx, run: Row, used: Tokens) -> None:
    """Charge a run for a call that was not an iteration, and close its reservation."""
    await tx.run(f"UPDATE runs SET {SETTLE} WHERE id = ?", *settlement(used, 0), run["id"])
    source = await tx.value("SELECT source FROM runs WHERE id = ?", run["root"])
    await book(tx, run["agent"], source, used, 0, run["user_id"])


async def forfeit(tx: Tx, run: Row) -> None:
    """Charge an open reservation in full: its call was cut short, and the provider may bill all of it."""
    if run["reserved_input"]:
        await charge(tx, run, Tokens(run["reserved_input"], 0, run["reserved_output"], run["reserved_cost"] or None))


async def reserve(tx: Tx, run: Row, wanted: Wanted, caps: Sequence[Cap]) -> Verdict:
    """Reserve what a model call may use, if that fits under every cap. The caller holds their keys."""
    verdict = check_budget(wanted, await accounts(tx, run["agent"], caps, run))
    if isinstance(verdict, Granted):
        await tx.run(f"UPDATE runs SET {RESERVE} WHERE id = ?", *reservation(wanted, verdict.output), run["id"])
    elif isinstance(verdict, Reached) and (cap := verdict.cap).renews:
        waiting = f"{'Their' if cap.user else 'Its'} tasks stay queued until {RENEWALS[cap.scope]}."
        await _alert_once(tx, "capped", run["agent"], cap, f"has reached {cap.name} ({cap.limit:g}). {waiting}")
    return verdict


async def accounts(tx: Tx, agent: str, caps: Sequence[Cap], run: Row | None = None) -> list[Account]:
    """What is spent and reserved under each cap. Only caps on a run or a tree need the `run`."""
    totals = {key: await _totals(tx, agent, run, *key) for key in {(cap.scope, cap.user) for cap in caps}}
    return [_account(cap, totals[cap.scope, cap.user]) for cap in caps]


@within_tree
async def alert_if_near(tx: Tx, agent: str, caps: Sequence[Cap]) -> None:
    for cap, spent, reserved in await accounts(tx, agent, caps):
        if cap.alert_at and spent < cap.alert_at * cap.limit <= spent + reserved:
            tx.lock_store()  # or two calls could pass the mark together, and neither see it
        elif cap.alert_at and spent >= cap.alert_at * cap.limit:
            text = f"has used {spent / cap.limit:.0%} of {cap.name} ({cap.limit:g})."
            await _alert_once(tx, f"nearly:{cap.measure}", agent, cap, text)


async def report(tx: Tx, since: str) -> list[dict[str, Any]]:
    """Usage by day, agent and source."""
    names = ("day", "agent", "source", *_AMOUNTS)
    sql = f"SELECT day, agent, source, {_SUMS} FROM usage WHERE day >= ? GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"
    return [dict(zip(names, row, strict=True)) for row in await tx.all(sql, since)]


async def report_by_user(tx: Tx, since: str, users: Sequence[str] | None = None) -> list[dict[str, Any]]:
    """Usage by day, agent and user, of all users or some. Tasks with no user are left out."""
    among = "" if users is None else f"AND user_id IN ({marks(users)})"
    sql = f"""SELECT day, agent, user_id, {_SUMS} FROM user_usage WHERE day >= ? {among}
              GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""
    names = ("day", "agent", "user", *_AMOUNTS)
    return [dict(zip(names, row, strict=True)) for row in await tx.all(sql, since, *users or ())]


def _account(cap: Cap, totals: tuple[float, ...]) -> Account:
    spent, reserved = totals[_MEASURES[cap.measure] :: 3]
    return cap, spent, reserved


async def _period_totals(tx: Tx, agent: str, period: Scope, user: Sequence[str]) -> tuple[float, ...]:
    """In one statement, as a settlement between two would be in neither.

    A run that has ended has no worker. It is pinned to the one that makes a call for it.
    """
    table, whose = ("user_usage", f"agent = ? AND user_id IN ({marks(user)})") if user else ("usage", "agent = ?")
    sql = f"""SELECT 0, coalesce(sum(input_tokens + output_tokens), 0), coalesce(sum(cost), 0), 0, 0, 0
                  FROM {table} WHERE day BETWEEN ? AND ? AND {whose}
              UNION ALL SELECT 0, 0, 0, {_RESERVED} FROM runs WHERE {whose} AND worker IS NOT NULL
              UNION ALL SELECT 0, 0, 0, {_RESERVED} FROM runs WHERE {whose} AND pinned IS NOT NULL AND worker IS NULL"""
    parts = await tx.all(sql, first_day(period, tx.now), day(tx.now), *(agent, *user) * 3)
    return tuple(float(sum(column)) for column in zip(*parts, strict=True))


async def _totals(tx: Tx, agent: str, run: Row | None, scope: Scope, user: Sequence[str]) -> tuple[float, ...]:
    """Iterations, tokens and cost that are spent, then the same three that are reserved."""
    if scope in RENEWALS:
        return await _period_totals(tx, agent, scope, user)
    assert run is not None
    if scope == "tree" and (run["depth"] or run["children"]):
        sql = f"SELECT sum(spent_iterations), sum(spent_tokens), sum(spent_cost), {_RESERVED} FROM runs WHERE root = ?"
        return tuple(map(float, (await tx.all(sql, run["root"]))[0]))
    return (run["spent_iterations"], run["spent_tokens"], run["spent_cost"], 0, 0, 0)


async def _alert_once(tx: Tx, event: str, agent: str, cap: Cap, news: str) -> None:
    """Once in each of the cap's periods."""
    section, whose = cap.name.rpartition(".")[0], f"{agent}:user:{cap.user[0]}" if cap.user else agent
    fact = f"{event}:{whose}" if section == "daily" else f"{event}:{section}:{whose}"
    if await kv.get(tx, fact) != (period := first_day(cap.scope, tx.now)):
        tx.lock_store()
        await kv.put(tx, fact, period)
        who = f"User {cap.user[0]} of agent {agent}" if cap.user else f"Agent {agent}"
        topic = f"{section}:{whose}" if event == "capped" else f"near:{cap.name}:{whose}"
        await outbox.alert(tx, topic, f"{who} {news}")
