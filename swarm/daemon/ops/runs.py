"""Operations on runs."""

import time
from collections.abc import AsyncIterator
from typing import Annotated, Any

from pydantic import Field

from swarm.core.errors import Refused
from swarm.core.periods import day
from swarm.core.task import FINAL, Count, Origin, Status
from swarm.core.text import Json
from swarm.core.waits import Wait
from swarm.daemon.intake import choose_agent, read_task
from swarm.daemon.ops import ask, op
from swarm.daemon.ops.context import OpContext
from swarm.store import admission, endings, feed, fleet, leases, ledger, overview, queue, results
from swarm.store.base import StoreUnavailable
from swarm.tools import spool

_POLL_SECONDS = 0.5


@op("submit")
async def submit(context: OpContext, task: Json, agent: str | None = None) -> Json:
    id = await context.store.write(context.intake.admit, agent, await read_task(task), Origin("cli"))
    return {"id": id, "daemon": context.node is not None}


@op("show")
async def show(context: OpContext, id: str) -> Json:
    return await context.store.read(results.show, id)


@op("runs")
async def runs(
    context: OpContext,
    limit: Count = 50,
    agent: str | None = None,
    status: Status | None = None,
    before: str | None = None,
    user: str | None = None,
    top_level: bool = False,
    since: float | None = None,
    prompts: bool = False,
) -> list[Json]:
    """With `prompts`, each result also has the start of its `prompt`."""
    scope = context.scope.of_user(context.users.names_of(user)) if user else context.scope
    filters = agent, status, before, scope, top_level, since
    found = await context.store.read(results.listing, limit, *filters)
    return await context.store.read(results.with_prompts, found) if prompts else found


@op("wait")
async def wait(context: OpContext, id: str, timeout: Annotated[float, Field(ge=0)] | None = None) -> Json:
    """The result once the run has ended, or as it stands when the time is up."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    with context.store.wakeup("finished", id) as ended:
        while True:
            pinned = False
            try:
                result, pinned = await context.store.read(results.watch, id)
                if result["status"] in FINAL or time.monotonic() >= deadline:
                    return result
            except StoreUnavailable:
                if not context.store.shared or time.monotonic() >= deadline:
                    raise
            await ended.wait(min(_poll_seconds(context, pinned), deadline - time.monotonic()))


@op("obstacles")
async def obstacles(context: OpContext, id: str) -> list[str]:
    """What keeps a run from ending that a person can fix, each as a sentence."""
    row, found = await context.store.read(results.find, id), []
    if row["finished"] is None and not (context.node or context.store.shared or row["pinned"]):
        found.append(f"No daemon is running on {context.home.path}. The run goes on when `swarm serve` starts.")
    if reason := await context.store.read(overview.outage, row["root"]):
        found.append(f"Waiting for {reason}")
    for feature in context.features:
        found += await ask(context, feature.obstacles, id=id) if feature.obstacles else []
    return found


@op("run")
async def run(
    context: OpContext, task: Json, agent: str | None = None, model: str | None = None
) -> AsyncIterator[Json]:
    """Submit a task that has an id, and yield its tree's events and, last, its result."""
    from swarm.daemon.following import Follower

    node, id = context.node or context.daemon, task.get("id")
    if not isinstance(id, str):
        raise Refused("This operation needs a task with an id.")
    if model and model not in node.config.models_of(choose_agent(context.agents, agent)):
        raise Refused(f"The agent's `models` does not list {model[:100]!r}.")
    origin = Origin("cli", model=model, attended=True)
    follower = Follower(context.store, id, await context.store.read(feed.position, id))
    with follower.watching(node.harness):
        await context.store.write(context.intake.admit, agent, await read_task(task), origin)
        if not node.serving:
            await context.store.write(leases.pin, id, node.harness.worker)
        yield {"type": "accepted", "id": id, "behind": await _ahead_of(context, id)}
        async for event in follower.events(_POLL_SECONDS):
            if event:
                yield event
    yield {"type": "result", "result": await wait(context, id)}


@op("cancel")
async def cancel(
    context: OpContext, id: str, reason: Annotated[str, Field(min_length=1, max_length=500)] = "cancelled"
) -> Json:
    """Cancel a run and all below it. Gives its result, having waited a moment for its worker to stop."""
    await context.store.write(endings.cancel, id, reason)
    await end_orphans(context)
    result = await wait(context, id, timeout=3)
    await spool.tidy(context.home, context.store)
    return result


@op("resume")
async def resume(context: OpContext, id: str, iterations: Count | None = None) -> Json:
    await context.store.write(admission.resume, id, iterations)
    if context.node and not context.node.serving:
        await context.store.write(leases.pin, id, context.node.harness.worker)
    return await show(context, id)


@op("steer")
async def steer(context: OpContext, id: str, text: str = "", attachments: Any = None) -> Json:
    if not (text.strip() or attachments):
        raise Refused("The message is empty: a steer needs text or attachments.")
    await context.store.write(context.intake.steer, id, await read_task({"prompt": text, "attachments": attachments}))
    return await show(context, id)


@op("usage")
async def usage(
    context: OpContext,
    days: Annotated[int, Field(ge=1, le=10_000)] = 30,
    by_user: bool = False,
    user: str | None = None,
) -> list[Json]:
    """By day, agent and source. With `by_user`, or for one `user`, the user takes the place of the source."""
    since = day(time.time() - (days - 1) * 86_400)
    if not (by_user or user):
        return await context.store.read(ledger.report, since)
    return await context.store.read(ledger.report_by_user, since, context.users.names_of(user) if user else None)


async def end_orphans(context: OpContext) -> None:
    """With no daemon, nobody else ends the cancelled runs of a worker that died."""
    if context.node is None:
        for worker in await context.store.dead_workers():
            await context.store.write(leases.retire, worker, context.limits.recoveries)
            context.store.forget(worker)
        await context.store.write(fleet.end_cancelled)


def _poll_seconds(context: OpContext, pinned: bool) -> float:
    """Seconds for which a wait relies on its signal."""
    if context.store.shared:
        return 2.0  # a signal is lost if it comes while the store reconnects
    # What another process commits to SQLite brings no signal, and a pinned run is another process's.
    return 30.0 if context.node and context.node.serving and not pinned else 0.1


async def _ahead_of(context: OpContext, id: str) -> str | None:
    row = await context.store.read(results.find, id)
    if row["hold"] != Wait.SESSION:
        return None
    return await context.store.read(queue.first_in_session, row["agent"], row["session"])
