"""The queue as the dashboard shows it: what waits and why, counted by reason, priority, agent and user."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple

from pydantic import Field

from swarm.core.errors import Damaged
from swarm.core.text import Json, excerpt
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.store import queue, results, waiting
from swarm.store.base import Row, Tx, marks
from swarm.store.scope import Scope

_PAGE = 25
_MOST_USERS = 10
# Runs of one kind wait for the same reason, which for those in line is in no column.
_KIND = " || ' ' || ".join(f"coalesce(CAST({name} AS TEXT), '')" for name in waiting.COLUMNS if name != "wake_at")

Name = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


class Filter(NamedTuple):
    reason: str | None
    priority: int | None
    agent: str | None
    user: str | None


class Kind(NamedTuple):
    row: Row
    why: Json


@op("show")
async def show(
    context: OpContext,
    reason: Name | None = None,
    priority: Annotated[int, Field(ge=-1000, le=1000)] | None = None,
    agent: Name | None = None,
    user: Name | None = None,
    page: Annotated[int, Field(ge=0, le=1_000_000)] = 0,
) -> Json:
    """The counts, and one page of the `runs`: the highest priority first, and then the oldest."""
    found = await context.store.read(_read, Filter(reason, priority, agent, user), context.scope, page * _PAGE)
    runs = [run | {"prompt": excerpt(context.mask(run["prompt"]), 150)} for run in found["runs"]]
    return found | {"runs": runs, "has_more": found["total"] > (page + 1) * _PAGE}


async def _read(tx: Tx, wanted: Filter, scope: Scope, skip: int) -> Json:
    reasons = await waiting.reasons(tx)
    where, values = _condition(wanted, scope)
    sql = f"""SELECT {queue.LINE}, hold, pinned, {_KIND} AS kind, min(wake_at) AS wake_at, count(*) AS runs FROM runs
              WHERE {where} GROUP BY {queue.LINE}, hold, pinned"""
    kinds = [Kind(row, why) for row in await tx.all(sql, *values) if (why := reasons.of(row))]
    if wanted.reason:
        kinds = [kind for kind in kinds if kind.why["reason"] == wanted.reason]
    keys = [kind.row["kind"] for kind in kinds]
    where, values = (f"{where} AND {_KIND} IN ({marks(keys)})", [*values, *keys]) if keys else ("FALSE", [])
    sql = f"SELECT user_id, count(*) FROM runs WHERE {where} GROUP BY user_id ORDER BY 2 DESC, 1 LIMIT ?"
    users = await tx.all(sql, *values, _MOST_USERS)
    sql = f"SELECT * FROM runs WHERE {where} ORDER BY priority DESC, seq LIMIT ? OFFSET ?"
    runs = [await _run(tx, row, reasons) for row in await tx.all(sql, *values, _PAGE, skip)]
    return {
        "total": sum(kind.row["runs"] for kind in kinds),
        "reasons": _by_reason(kinds),
        "priorities": sorted(_counted(kinds, lambda kind: kind.row["priority"]), reverse=True),
        "agents": _counted(kinds, lambda kind: kind.row["agent"]),
        "users": [(row[0], row[1]) for row in users],
        "runs": runs,
    }


def _condition(wanted: Filter, scope: Scope) -> tuple[str, list[object]]:
    within, values = scope.condition("runs")
    columns = {"priority = ?": wanted.priority, "agent = ?": wanted.agent, "user_id = ?": wanted.user}
    used = {condition: value for condition, value in columns.items() if value is not None}
    return " AND ".join(["status IN ('queued', 'waiting')", within, *used]), [*values, *used.values()]


def _counted(kinds: Sequence[Kind], key: Callable[[Kind], object]) -> list[tuple[object, int]]:
    """Each key with its number of runs, the most first."""
    counts: Counter[object] = Counter()
    for kind in kinds:
        counts[key(kind)] += kind.row["runs"]
    return counts.most_common()


def _by_reason(kinds: Sequence[Kind]) -> list[Json]:
    """In the shape of `WaitingFor`, with the number of `runs`. `until` is the earliest."""
    groups: dict[str, Json] = {}
    for row, why in sorted(kinds, key=lambda kind: kind.why["until"] or float("inf")):
        groups.setdefault(why["detail"], why | {"runs": 0})["runs"] += row["runs"]
    return sorted(groups.values(), key=lambda group: -group["runs"])


async def _run(tx: Tx, row: Row, reasons: waiting.Reasons) -> Json:
    prompt = ""
    with suppress(Damaged):
        prompt = (await results.task_of(tx, row["id"]))[0].prompt
    shown = {name: row[name] for name in ("id", "agent", "parent", "status", "priority", "created", "deadline")}
    return shown | {"user": row["user_id"], "prompt": prompt, "waiting_for": await reasons.in_full(tx, row)}
