"""Operations on many runs at once. Each gives the `runs` that it took, those `skipped` with why, and any `hint`."""

from collections.abc import Awaitable, Callable, Sequence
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

Names = Sequence[Annotated[str, Field(min_length=1, max_length=200)]]


@op("cancel")
async def cancel(
    context: OpContext,
    agents: Names = (),
    causes: Names = (),
    since: float | None = None,
    dry_run: bool = False,
    users: Names = (),
) -> Json:
    if not set(causes) <= set(Wait):
        raise Refused(f"The cause of an unfinished run is what it waits for, one of: {', '.join(sorted(Wait))}.")
    selection = await context.store.read(bulk.unfinished, bulk.Filter(agents, causes, since, _accounts(context, users)))
    if dry_run:
        return selection._asdict() | {"skipped": {}}
    done = await _in_batches(selection, lambda batch: context.store.write(bulk.cancel, batch))
    await end_orphans(context)
    await spool.tidy(context.home, context.store)
    return done


@op("resume")
async def resume(
    context: OpContext,
    agents: Names = (),
    causes: Names = (),
    since: float | None = None,
    dry_run: bool = False,
    iterations: Count | None = None,
    users: Names = (),
) -> Json:
    selection = await context.store.read(bulk.resumable, bulk.Filter(agents, causes, since, _accounts(context, users)))
    if dry_run:
        return selection._asdict() | {"skipped": {}}
    return await _in_batches(selection, lambda batch: context.store.write(bulk.resume, batch, iterations))


def _accounts(context: OpContext, users: Names) -> dict[str, str]:
    """Every name of these users, each with its user's present one."""
    return {name: names[0] for names in (context.users.own_names_of(user) for user in users) for name in names}


async def _in_batches(selection: bulk.Selection, act: Callable[[list[str]], Awaitable[dict[str, str]]]) -> Json:
    runs, hint = selection
    skipped: dict[str, str] = {}
    for start in range(0, len(runs), _BATCH):
        skipped |= await act(runs[start : start + _BATCH])
    return {"runs": [run for run in runs if run not in skipped], "hint": hint, "skipped": skipped}
