"""The operations behind the HTTP API."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, cast

from pydantic import Field

from swarm.core.errors import NotFound, Refused
from swarm.core.task import FINAL, Origin, Task, make_task
from swarm.core.text import Json
from swarm.daemon.intake import read_task
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.approvals import queries as approvals
from swarm.features.http import ids
from swarm.store import admission, feed, keys, results
from swarm.store.base import Tx, concurrent
from swarm.store.outbox import destinations
from swarm.store.scope import EVERYTHING

if TYPE_CHECKING:
    from swarm.features.http.server import Server


@op("submit")
async def submit(context: OpContext, task: Json, agent: str | None = None, attended: bool = False) -> str:
    """A task is `attended` if it is a message in a conversation on the dashboard."""
    origin = Origin("http:dashboard", attended=True) if attended else Origin("http")
    return await context.store.write(_admit, context, agent, await read_task(task), origin)


@concurrent(admission.TRACK)
async def _admit(tx: Tx, context: OpContext, agent: str | None, task: Task, origin: Origin) -> str:
    if task.id and context.scope != EVERYTHING:
        await tx.lock(keys.task(task.id))
        task = task.model_copy(update={"id": await ids.for_task(tx, context.scope, task.id)})
    return await context.intake.admit(tx, agent, task, origin)


@op("webhook")
async def webhook(context: OpContext, name: str, id: str, prompt: str, user: str | None = None) -> str:
    if (hook := context.config.webhooks.incoming.get(name)) is None:
        raise NotFound("There is no such name under webhooks.incoming.")
    task = make_task(
        {"id": id, "prompt": prompt, "session": hook.session, "user": user} | hook.task_fields(time.time())
    )
    origin = Origin(f"webhook:{name}")
    return await context.store.write(context.intake.admit, hook.agent, task, origin, destinations(hook.deliver))


@op("health")
async def health(context: OpContext) -> str:
    return "stopping" if context.daemon.harness.draining else "store unavailable" if context.store.trouble else "ok"


@op("readiness")
async def readiness(context: OpContext) -> dict[str, bool]:
    return context.daemon.readiness()


@op("link")
async def link(context: OpContext) -> str:
    """An address that signs one browser in to the dashboard."""
    server = cast("Server | None", context.daemon.parts.get("http"))
    if server is None:
        raise Refused("The daemon has no HTTP port. Add `http: {token: ...}` to agents.yaml, then run `swarm reload`.")
    if not server.shared.settings.dashboard:
        raise Refused("The dashboard is off. Remove `dashboard: false` under `http`, then run `swarm reload`.")
    if not server.shared.settings.token:
        raise Refused(f"A link needs http.token. Open http://{server.shared.settings.listen}/, and give a token there.")
    return server.link


@op("follow")
async def follow(
    context: OpContext, id: str, after: Annotated[int, Field(ge=0, le=2**62)] = 0
) -> AsyncIterator[Json | None]:
    from swarm.daemon.following import events_of

    async with aclosing(events_of(context.daemon.harness, id, after)) as events:
        async for event in events:
            yield event


@op("agents")
async def agents(context: OpContext) -> list[Json]:
    """What other programs are told of the agents that they may use."""
    settings = {name: context.config.agents[name] for name in context.agents}
    return [
        {"name": name, "description": each.description, "schema": each.verify.output_schema}
        for name, each in settings.items()
    ]


@op("state")
async def state(context: OpContext, id: str) -> Json:
    return await context.store.read(state_of, id)


async def state_of(tx: Tx, id: str) -> Json:
    """A run's result, with the open `requests` of it and of the runs below it."""
    result = await results.show(tx, id)
    requests = [] if result["status"] in FINAL else await approvals.listing(tx, id)
    return result | {"requests": [asdict(each) for each in requests]}


@op("watch")
async def watch(context: OpContext, id: str, after: int | None = None) -> AsyncIterator[Json | None]:
    """As `follow`, by default from now on. An event `state` comes at each change of state, and last."""
    from swarm.daemon.following import events_of

    position, known = await context.store.read(feed.position, id) if after is None else after, None
    async with aclosing(events_of(context.daemon.harness, id, position)) as events:
        yield await anext(events)
        async for event in events:
            if event and event["type"] == "result":
                yield {"type": "state", "state": event["result"] | {"requests": []}}
                return
            yield event
            if event is None or event["type"] in ("begun", "waiting", "tool_result"):
                now = await state(context, id)
                if now["status"] not in FINAL and known != (known := (now["status"], now["requests"])):
                    yield {"type": "state", "state": now}
