"""Operations that look into runs."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from swarm.config.base import require
from swarm.core.entries import Unreadable
from swarm.core.errors import Refused, SwarmError
from swarm.core.task import Count
from swarm.core.text import Json, Masker
from swarm.core.threads import in_own_thread
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.observe import history
from swarm.features.observe import trace as traces
from swarm.features.observe.transcript import messages
from swarm.store import feed, journal, ledger, results

if TYPE_CHECKING:
    from swarm.features.observe.replay import RecordedRequest

_POLL_SECONDS = 0.25
_SESSIONS_AT_ONCE = 200


@op("trace")
async def trace(context: OpContext, id: str, chars: Count | None = 2000) -> Json:
    """A run's tree of spans, with each text cut to `chars`."""
    return traces.as_json(await traces.tree(context.store, id, context.mask), chars)


@op("follow")
async def follow(context: OpContext, id: str, chars: Count | None = 2000) -> AsyncIterator[Json]:
    """A run's tree of spans whenever it has changed, until all of it has ended."""
    from swarm.daemon.following import Follower

    follower, known = Follower(context.store, id, await context.store.read(feed.position, id)), None
    async for _ in follower.events(_POLL_SECONDS, to_last=True):
        if follower.states != known:
            known, began = follower.states, time.monotonic()
            yield traces.as_json(await traces.tree(context.store, id, context.mask), chars)
            # However large the tree, building it takes a small share of the time.
            await asyncio.sleep(5 * (time.monotonic() - began))


@op("replay")
async def replay(
    context: OpContext,
    id: str,
    iteration: Count | None = None,
    closing: bool = False,
    critique: bool = False,
    model: str | None = None,
) -> Json:
    """A request as the model got it, and the reply. With `model`, also that model's reply, as `other`."""
    from swarm.features.observe.replay import as_sent, find, reply_json

    if closing and iteration:
        raise Refused("A closing report is no iteration. Ask for one or the other.")
    if closing and critique:
        raise Refused("A closing report is no critique. Ask for one or the other.")
    purpose = "closing" if closing else "critique" if critique else "turn"
    agent = (await context.store.read(results.find, id))["agent"]
    entries = [line.entry for line in await context.store.read(journal.lines_of_run, id)]
    recorded = await in_own_thread(find, entries, id, iteration, purpose=purpose)
    asked = recorded.asked
    body, is_intact = await as_sent(context.store, asked.body)
    answer: Json = {"run": id, "iteration": asked.iteration, "body": body.decode(), "exact": asked.exact and is_intact}
    answer |= {"digest": asked.reply.digest, "reply": reply_json(recorded.target.name, asked.reply)}
    return answer if model is None else answer | {"other": await _ask_again(context, agent, recorded, model)}


@op("export")
async def export(
    context: OpContext,
    agent: str | None = None,
    session: str | None = None,
    since: float | None = None,
    run: str | None = None,
) -> AsyncIterator[Json]:
    """Sessions, oldest first, each with its runs and messages. With `run`, only the session of that run."""
    after = 0
    while page := await context.store.read(history.sessions, after, _SESSIONS_AT_ONCE, agent, session, since, run):
        for id, owner, name in page:
            lines, runs = await context.store.read(history.session, id)
            if lines:
                whole = {"agent": owner, "session": name, "runs": runs, "messages": list(messages(lines))}
                unreadable = sum(isinstance(line.entry, Unreadable) for line in lines)
                yield whole | ({"unreadable": unreadable} if unreadable else {})
        after = page[-1][0]


@op("metrics")
async def metrics(context: OpContext) -> str:
    """The metrics, in Prometheus's text format."""
    from swarm.daemon import capacity
    from swarm.features.observe.metrics import Meter

    if (node := context.node) is None:
        return await Meter(context.store, time.time()).text(context.agents, {}, {})
    if not isinstance(meter := node.parts.get("meter"), Meter):
        meter = node.parts["meter"] = Meter(node.store, node.started)
        node.services.start("event loop lag", meter.watch_loop)
    return await meter.text(context.agents, node.readiness(), capacity.report(node.harness))


async def _ask_again(context: OpContext, agent: str, recorded: "RecordedRequest", name: str) -> Json:
    from swarm.features.observe.replay import ask_again, reply_json
    from swarm.models.base import ModelError
    from swarm.models.registry import Providers, with_default_model

    config = with_default_model(context.config, allow_local=False)
    try:
        require((), name, config.models, "model")
    except ValueError as error:
        raise Refused(f"Cannot replay: {error}") from None
    async with AsyncExitStack() as exits:
        providers = context.node.harness.providers if context.node else Providers()
        if not context.node:
            exits.push_async_callback(providers.close)
        route = providers.route(name, config.models[name])
        try:
            reply = await ask_again(recorded, route, context.store)
        except ModelError as error:
            raise SwarmError(Masker(config.secrets())(route.explain(error))) from None
    await context.store.write(ledger.book, agent, "replay", reply.tokens, 0)
    return reply_json(name, reply)
