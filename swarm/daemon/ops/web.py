"""The operations behind the HTTP API."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Annotated, Any, cast

from pydantic import Field

from swarm.core.errors import NotFound, Refused
from swarm.core.task import Origin, make_task
from swarm.daemon.desk import Desk
from swarm.daemon.intake import admit
from swarm.daemon.ops import op
from swarm.store import results
from swarm.store.outbox import destinations

if TYPE_CHECKING:
    from swarm.web.server import Server

Json = dict[str, Any]


@op("submit")
async def submit(desk: Desk, task: Json, agent: str | None = None) -> str:
    return await admit(desk, agent, make_task(task), Origin("http"))


@op("webhook")
async def webhook(desk: Desk, name: str, id: str, prompt: str) -> str:
    if (hook := desk.config.webhooks.incoming.get(name)) is None:
        raise NotFound("There is no such name under webhooks.incoming.")
    task = make_task({"id": id, "prompt": prompt, "session": hook.session})
    return await admit(desk, hook.agent, task, Origin(f"webhook:{name}"), destinations(hook.deliver))


@op("health")
async def health(desk: Desk) -> str:
    return "stopping" if desk.daemon.harness.draining else "store unavailable" if desk.store.trouble else "ok"


@op("link")
async def link(desk: Desk) -> str:
    """An address that signs one browser in to the dashboard."""
    server = cast("Server | None", desk.daemon.parts.get("http"))
    if server is None:
        raise Refused("The daemon has no HTTP port. Add `http: {token: ...}` to agents.yaml, then run `swarm reload`.")
    if not server.shared.settings.dashboard:
        raise Refused("The dashboard is off. Remove `dashboard: false` under `http`, then run `swarm reload`.")
    return server.link


@op("follow")
async def follow(desk: Desk, id: str, after: Annotated[int, Field(ge=0, le=2**62)] = 0) -> AsyncIterator[Json | None]:
    """The events of a run and those below it from the position `after`, then its result. `None` is a sign of life."""
    from swarm.daemon.feed import Feed

    follower, watchers = Feed(desk.store, id, after), desk.daemon.harness.watchers
    await desk.store.read(results.find, id)
    yield None
    watchers.append(follower.hear)
    try:
        with desk.store.listening("finished", lambda _: follower.stirred.set(), key=id):
            async for event in follower.events():
                yield event
    finally:
        watchers.remove(follower.hear)
    yield {"type": "result", "result": await desk.store.read(results.show, id)}
