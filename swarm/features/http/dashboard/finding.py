"""Finding tasks: by filters on their rows, by the start of an id, and by words, through the archive's index."""

from dataclasses import dataclass
from typing import NamedTuple

from swarm.core.subjects import is_part
from swarm.core.text import Json
from swarm.features.http.dashboard import summaries
from swarm.features.memory import archive, search
from swarm.features.memory.conditions import Condition, all_of
from swarm.store.base import Row, Tx, marks
from swarm.store.scope import EVERYTHING, Scope

_MESSAGES = 1000  # that one page looks at, of those that hold the words
_SHORTEST_START = 4  # of an id
_MOST_BY_ID = 5
_MATCH_CHARS = 180
_UNKNOWN = "outcome_unknown"


@dataclass(frozen=True, slots=True)
class Wanted:
    words: str = ""  # or an id, or the start of one
    agent: str | None = None
    status: str | None = None
    source: str | None = None  # "chat" also stands for "chat:telegram"
    cause: str | None = None  # for which any run of the tree has ended, or is parked. Or `outcome_unknown`
    since: float | None = None
    until: float | None = None
    before: int | None = None  # the previous page's `older`
    scope: Scope = EVERYTHING


class Page(NamedTuple):
    tasks: list[Json]
    older: int | None  # if there may be more


async def tasks(tx: Tx, size: int, wanted: Wanted) -> Page:
    """Top-level runs, newest first. Runs that are found by their id come before those, and may be children."""
    if wanted.words:
        return await _search(tx, size, wanted)
    where, values = _condition(tx, wanted, is_listing=True)
    sql = f"SELECT * FROM runs r WHERE parent IS NULL AND {where} ORDER BY seq DESC LIMIT ?"
    rows = await tx.all(sql, *values, size + 1)
    return Page(await summaries.of(tx, rows[:size]), rows[size - 1]["seq"] if rows[size:] else None)


async def _search(tx: Tx, size: int, wanted: Wanted) -> Page:
    """Each task has the `match` in its tree that is newest."""
    where, values = _condition(tx, wanted, is_listing=False)
    by_id = [] if wanted.before else await _by_id(tx, wanted.words, Condition(where, values))
    # Not a join or `EXISTS`: PostgreSQL would then go through the runs, and not through the matches.
    passes = f"(SELECT TRUE FROM runs own JOIN runs r ON r.id = own.root WHERE own.id = a.run AND {where})"
    messages = await archive.newest(tx, wanted.words, Condition(passes, values), _MESSAGES)
    matches = await _trees_of(tx, messages)
    shown = list(matches)[:size]
    rows = await tx.all(f"SELECT * FROM runs WHERE seq IN ({marks(shown)}) ORDER BY seq DESC", *shown)
    found = await summaries.of(tx, list({row["id"]: row for row in (*by_id, *rows)}.values()))
    for task in found:
        if task["seq"] in matches and (said := await archive.message(tx, matches[task["seq"]])):
            task["match"] = {"role": said.role, "text": search.snippet_for(said.text, wanted.words, _MATCH_CHARS)}
    return Page(found, shown[-1] if len(matches) > size or len(messages) == _MESSAGES else None)


async def _by_id(tx: Tx, start: str, passes: Condition) -> list[Row]:
    if not is_part(start):
        return []
    last = f"{start}~" if len(start) >= _SHORTEST_START else start  # `~` sorts after all that an id may hold
    sql = f"SELECT * FROM runs r WHERE id BETWEEN ? AND ? AND {passes.sql} ORDER BY id LIMIT ?"
    return list(await tx.all(sql, start, last, *passes.values, _MOST_BY_ID))


async def _trees_of(tx: Tx, messages: list[int]) -> dict[int, int]:
    """By the `seq` of each top-level run, newest first: the last of its tree's messages among these."""
    sql = f"""SELECT top.seq, max(a.id) FROM archive a JOIN runs own ON own.id = a.run
              JOIN runs top ON top.id = own.root WHERE a.id IN ({marks(messages)}) GROUP BY top.seq ORDER BY 1 DESC"""
    return {row[0]: row[1] for row in await tx.all(sql, *messages)}


def _condition(tx: Tx, wanted: Wanted, *, is_listing: bool) -> Condition:
    """For the row `r` of `runs`."""
    within, values = wanted.scope.condition("r", is_listing=is_listing)
    conditions = [Condition(within, tuple(values))]
    filters = {
        "r.agent || '' = ?": wanted.agent,
        "r.status = ?": wanted.status,
        "r.created >= ?": wanted.since,
        "r.created < ?": wanted.until,
        "r.seq < ?": wanted.before,
    }
    conditions += [Condition(sql, (value,)) for sql, value in filters.items() if value is not None]
    if source := wanted.source:  # `;` follows `:`
        conditions.append(Condition("(r.source = ? OR r.source BETWEEN ? AND ?)", (source, f"{source}:", f"{source};")))
    if (cause := "_".join((wanted.cause or "").lower().split())) == _UNKNOWN:
        place = "instr(warnings, ?)" if tx.dialect == "sqlite" else "position(? IN warnings)"
        warned = f"r.id IN (SELECT run FROM tasks WHERE warnings IS NOT NULL AND {place} > 0)"
        conditions.append(Condition(warned, (f'"kind":"{_UNKNOWN}"'.encode(),)))
    elif cause:
        trees = "SELECT root FROM runs WHERE cause = ? UNION ALL SELECT root FROM runs WHERE hold = ?"
        conditions.append(Condition(f"r.id IN ({trees})", (cause, cause)))
    return all_of(conditions)
