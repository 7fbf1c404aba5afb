"""Operations on runs."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field

from swarm.core.entries import Message
from swarm.core.errors import Refused
from swarm.core.task import FINAL, Count, Origin, Status, make_task
from swarm.daemon.desk import Desk
from swarm.daemon.intake import admit
from swarm.daemon.ops import op
from swarm.store import admission, approvals, endings, fleet, leases, ledger, overview, results, turns
from swarm.store.base import StoreUnavailable
from swarm.tools import spool

Json = dict[str, Any]


@op("submit")
async def submit(desk: Desk, task: Json, agent: str | None = None) -> Json:
    id = await admit(desk, agent, make_task(task), Origin("cli"))
    return {"id": id, "daemon": desk.node is not None}


@op("show")
async def show(desk: Desk, id: str) -> Json:
    return await desk.store.read(results.show, id)


@op("runs")
async def runs(
    desk: Desk, limit: Count = 50, agent: str | None = None, status: Status | None = None, before: str | None = None
) -> list[Json]:
    return await desk.store.read(results.listing, limit, agent, status, before)


@op("wait")
async def wait(desk: Desk, id: str, timeout: Annotated[float, Field(ge=0)] | None = None) -> Json:
    """The result once the run has ended, or as it stands when the time is up."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    ended = asyncio.Event()
    with desk.store.listening("finished", lambda _: ended.set(), key=id):
        while True:
            ended.clear()
            pinned = False
            try:
                result, pinned = await desk.store.read(results.watch, id)
                if result["status"] in FINAL or time.monotonic() >= deadline:
                    return result
            except StoreUnavailable:
                if not desk.store.shared or time.monotonic() >= deadline:
                    raise
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_look_again(desk, pinned), deadline - time.monotonic())):
                    await ended.wait()


@op("obstacles")
async def obstacles(desk: Desk, id: str) -> list[str]:
    """What keeps a run from ending that a person can mend, each as a sentence."""
    row, found = await desk.store.read(results.find, id), []
    if row["finished"] is None and not (desk.node or desk.store.shared or row["pinned"]):
        found.append(f"No daemon is running on {desk.home.path}. The run goes on when `swarm serve` starts.")
    if reason := await desk.store.read(overview.outage, row["root"]):
        found.append(f"Waiting for {reason}")
    for request in await desk.store.read(approvals.listing, id):
        reply = f"answer {request.id} TEXT" if request.kind == "question" else f"approve {request.id}"
        found.append(f"Waiting for `swarm {reply}` or `swarm deny {request.id}`:\n{request.text}")
    return found


@op("run")
async def run(desk: Desk, task: Json, agent: str | None = None) -> AsyncIterator[Json]:
    """Submit a task that has an id, and yield its tree's events and, last, its result."""
    from swarm.daemon.following import Following

    node, id = desk.node or desk.daemon, task.get("id")
    if not isinstance(id, str):
        raise Refused("This operation needs a task with an id.")
    following = Following(desk.store, id)
    await following.start()
    node.harness.watchers.append(following.watch)
    waiter = None
    try:
        await submit(desk, task, agent)
        if not node.serving:
            await desk.store.write(leases.pin, id, node.supervisor.worker)
        yield {"type": "accepted", "id": id, "behind": await _ahead_of(desk, id)}
        waiter = asyncio.create_task(wait(desk, id))
        async for event in following.until(waiter):
            yield event
        yield {"type": "result", "result": waiter.result()}
    finally:
        node.harness.watchers.remove(following.watch)
        if waiter:
            waiter.cancel()


@op("cancel")
async def cancel(
    desk: Desk, id: str, reason: Annotated[str, Field(min_length=1, max_length=500)] = "cancelled"
) -> Json:
    """Cancel a run and all below it. Gives its result, having waited a moment for its worker to stop."""
    await desk.store.write(endings.cancel, id, reason)
    if desk.node is None:
        for worker in await desk.store.dead_workers():
            await desk.store.write(leases.retire, worker, _recoveries(desk))
            desk.store.forget(worker)
        await desk.store.write(fleet.end_cancelled)
    result = await wait(desk, id, timeout=3)
    await spool.tidy(desk.home, desk.store)
    return result


@op("resume")
async def resume(desk: Desk, id: str, iterations: Count | None = None) -> Json:
    await desk.store.write(admission.resume, id, iterations)
    return await show(desk, id)


@op("steer")
async def steer(desk: Desk, id: str, text: str) -> Json:
    message = Message(desk.mask(make_task({"prompt": text}).prompt), "steer")
    if desk.node:
        await desk.store.write(endings.steer, id, message, desk.node.config.limits.inbox_messages)
    else:
        await desk.store.write(endings.steer, id, message)
    return await show(desk, id)


@op("usage")
async def usage(desk: Desk, days: Annotated[int, Field(ge=1, le=10_000)] = 30) -> list[Json]:
    return await desk.store.read(ledger.report, ledger.day(time.time() - (days - 1) * 86_400))


def _look_again(desk: Desk, pinned: bool) -> float:
    """Seconds for which a wait relies on its signal."""
    if desk.store.shared:
        return 2.0  # a signal is lost if it comes while the store reconnects
    # What another process commits to SQLite brings no signal, and a pinned run is another process's.
    return 30.0 if desk.node and desk.node.serving and not pinned else 0.1


def _recoveries(desk: Desk) -> int:
    return int(desk.document.expanded("limits", "recoveries") or 2)


async def _ahead_of(desk: Desk, id: str) -> str | None:
    row = await desk.store.read(results.find, id)
    return (
        await desk.store.read(turns.first_in_line, row["agent"], row["session"]) if row["hold"] == "session" else None
    )
