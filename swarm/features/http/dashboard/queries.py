"""What the dashboard shows of runs and their requests."""

from collections import Counter
from dataclasses import asdict

from swarm.core.text import Json
from swarm.features.approvals import queries as approvals
from swarm.features.http.dashboard import summaries
from swarm.store import results
from swarm.store.base import Tx
from swarm.store.scope import EVERYTHING, Scope


async def live(tx: Tx, limit: int, runs_each: int, scope: Scope = EVERYTHING) -> list[Json]:
    """The newest trees that have started and not ended. A large one shows only runs that are not over."""
    within, values = scope.condition("runs")
    # Materialized, or the planner may walk all runs by `seq` instead of only the unfinished ones.
    sql = f"""WITH live AS MATERIALIZED (
                 SELECT seq FROM runs WHERE finished IS NULL AND parent IS NULL AND started IS NOT NULL AND {within})
             SELECT * FROM runs WHERE seq IN (SELECT seq FROM live ORDER BY seq DESC LIMIT ?) ORDER BY seq DESC"""
    roots = await tx.all(sql, *values, limit)
    trees = []
    for root in roots:
        shown = family = await results.subtree(tx, root)
        if len(family) > runs_each:
            shown = [row for row in family if row["finished"] is None][:runs_each]
        trees.append({"runs": await summaries.of(tx, shown), "more": len(family) - len(shown)})
    return trees


async def run(tx: Tx, id: str) -> Json:
    (summary,) = await summaries.of(tx, [row := await results.find(tx, id)])
    origin = summaries.readable(await tx.value("SELECT origin FROM tasks WHERE run = ?", id))
    fork = await summaries.forked_from(tx, row) if row["source"] == "fork" else None
    return summary | await results.show(tx, id) | {"attached": origin.get("files", []), "forked_from": fork}


async def requests(tx: Tx, run: str | None, limit: int, outcome: str | None, scope: Scope) -> dict[str, list[Json]]:
    """All that are `open` and the latest that are `settled`, each with the prompt of its top-level `task`."""
    found = {
        "open": [asdict(each) for each in await approvals.listing(tx, run, scope)],
        "settled": await approvals.settled(tx, run, limit, outcome, scope),
    }
    if roots := list({each["root"] for listed in found.values() for each in listed}):
        prompts = dict(zip(roots, await summaries.prompts(tx, roots), strict=True))
        for each in (*found["open"], *found["settled"]):
            each["task"] = prompts[each["root"]]
    return found


async def iterations(tx: Tx, latest: int) -> list[tuple[int, int]]:
    """For each number of iterations, how many of the latest tasks that ran to an end took that many of their own."""
    sql = """SELECT iterations FROM runs WHERE parent IS NULL AND finished IS NOT NULL AND iterations > 0
             ORDER BY seq DESC LIMIT ?"""
    rows = await tx.all(sql, latest)
    return sorted(Counter(row[0] for row in rows).items())
