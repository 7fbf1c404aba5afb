"""The operations behind the HTTP API."""

import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated, cast

from pydantic import Field

from swarm.core.errors import NotFound, Refused
from swarm.core.task import Origin, Task, make_task
from swarm.core.text import Json
from swarm.daemon.intake import read_task
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.http import ids
from swarm.store.base import Tx
from swarm.store.outbox import destinations
from swarm.store.scope import EVERYTHING

if TYPE_CHECKING:
    from swarm.features.http.server import Server


@op("submit")
async def submit(context: OpContext, task: Json, agent: str | None = None) -> str:
    return await context.store.write(_admit, context, agent, await read_task(task))


async def _admit(tx: Tx, context: OpContext, agent: str | None, task: Task) -> str:
    if task.id and context.scope != EVERYTHING:
        task = task.model_copy(update={"id": await ids.for_task(tx, context.scope, task.id)})
    return await context.intake.admit(tx, agent, task, Origin("http"))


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
