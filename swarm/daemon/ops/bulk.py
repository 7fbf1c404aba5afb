"""Operations on many runs at once. Each gives the `runs` that it took, and those `skipped`, with why."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import Field

from swarm.core.errors import Refused
from swarm.core.task import Count
from swarm.core.text import Json
from swarm.core.waits import Wait
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.daemon.ops.runs import end_orphans
from swarm.store import bulk
from swarm.tools import spool

_BATCH = 100  # runs in a transaction, so that other work gets its turn

Name = Annotated[str, Field(min_length=1, max_length=200)] | None


@op("cancel")
async def cancel(
    context: OpContext, agent: Name = None, cause: Name = None, since: float | None = None, dry_run: bool = False
) -> Json:
    if cause is not None and cause not in list(Wait):
        raise Refused(f"The cause of an unfinished run is what it waits for, one of: {', '.join(sorted(Wait))}.")
    runs = await context.store.read(bulk.unfinished, bulk.Filter(agent, cause, since))
    if dry_run:
        return {"runs": runs, "skipped": {}}
    done = await _in_batches(runs, lambda batch: context.store.write(bulk.cancel, batch, "cancelled"))
    await end_orphans(context)
    await spool.tidy(context.home, context.store)
    return done


@op("resume")
async def resume(
    context: OpContext,
    agent: Name = None,
    cause: Name = None,
    since: float | None = None,
    dry_run: bool = False,
    iterations: Count | None = None,
) -> Json:
    runs = await context.store.read(bulk.resumable, bulk.Filter(agent, cause, since))
    if dry_run:
        return {"runs": runs, "skipped": {}}
    return await _in_batches(runs, lambda batch: context.store.write(bulk.resume, batch, iterations))


async def _in_batches(runs: list[str], act: Callable[[list[str]], Awaitable[dict[str, str]]]) -> Json:
    skipped: dict[str, str] = {}
    for start in range(0, len(runs), _BATCH):
        skipped |= await act(runs[start : start + _BATCH])
    return {"runs": [run for run in runs if run not in skipped], "skipped": skipped}
