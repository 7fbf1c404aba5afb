"""One model call on the conversation: measure, reserve, ask, record."""

from functools import partial

from swarm.agent import caps, retries
from swarm.agent.files import with_images
from swarm.agent.fill import Fill, measure
from swarm.agent.outages import Down, Unanswered, wait_out
from swarm.agent.run import Delta, Run, Stop
from swarm.agent.sending import ModelCall, Turn
from swarm.core.entries import Ended, Target
from swarm.models.adapters import encoder_for
from swarm.models.base import Encoder, ModelError
from swarm.models.route import Route
from swarm.models.structured import with_schema


async def think(run: Run, *, notice: str | None = None, purpose: str = "turn") -> None:
    """Record the model's reply, unless inbox entries or a compression come first: then the caller decides again.

    Only a turn may call tools.
    """
    for hook in run.harness.hooks.before_request:
        await hook(run)
    try:
        full = await retries.call_with_retries(run, retries.model_of(run), partial(_attempt, run, notice, purpose))
    except Unanswered as failure:
        # An output limit that is refused however small means that the input leaves it no room.
        if failure.kind not in ("input_too_long", "output_limit"):
            raise Stop(failure.ending(run)) from None
        assert run.encoder is not None
        refused = measure(run.conversation, failure.route.model, run.encoder[1].catch_up(run.conversation))
        await _make_room(run, refused, failure.ending(run))
    else:
        if full:
            await _make_room(run, full, None)


async def _make_room(run: Run, fill: Fill, overflow: Ended | None) -> None:
    """Compress. A run that cannot be made to fit a fallback waits for its own model instead."""
    own = retries.route_of(run, retries.model_of(run))
    away = own.traffic.breaker.error if own.model != fill.model else None
    try:
        if compressor := run.harness.hooks.compressor:
            await compressor.compress(run, fill, overflow)
        elif overflow:
            raise Stop(overflow)
    except Stop as stop:
        too_long = isinstance(stop.outcome, Ended) and stop.outcome.cause in ("input_too_long", "output_limit")
        if not (too_long and away and own.traffic.may_pass(away)):
            raise
        waited = wait_out(run, own, [Down(own, away)], "The request is too long for its fallback. ")
        raise (waited if isinstance(waited, Stop) else Stop(waited.ending(run))) from None


async def _attempt(run: Run, notice: str | None, purpose: str, route: Route) -> Fill | None:
    """Gives how full the window is, if it is too full to ask."""
    provider = route.provider
    encoder = _encoder(run, target := _target(run, route, purpose))
    fill = measure(run.conversation, route.model, encoder.catch_up(run.conversation))
    if (compressor := run.harness.hooks.compressor) and compressor.is_due(run, fill):
        return fill
    wanted = retries.output_limit(run, route, fill.tokens)
    async with Turn(run, route, fill.tokens + wanted) as turn:
        if (max_output := await caps.reserve(run, route.model, fill.tokens, wanted, purpose)) is None:
            return None
        request = await with_images(run.store, encoder.request(notice, max_output, tools=purpose == "turn"))
        call = ModelCall(provider, run.conversation, request, purpose, max_output, notice)
        try:
            reply = await turn.send(call, partial(_stream, run))
        except ModelError as error:
            # Servers refuse a schema in many words. One that is refused for this run may be fine for the next.
            if target is not provider.target and error.kind == "request" and not error.adapted:
                run.refused_schema.add(route.name)
                error.adapted = True
            raise
    reply.purpose, reply.notice, reply.max_output = purpose, notice, max_output
    reply.digest, reply.size = request.digest, fill.size
    if purpose != "turn":
        reply.calls = []
    run.conversation.make_ids_unique(reply.calls)
    run.record(reply)
    return None


def _target(run: Run, route: Route, purpose: str) -> Target:
    """With the answer's schema, unless the reply will be no answer, or only the rest of one."""
    target, hook = route.provider.target, run.harness.hooks.answer_schema
    if purpose != "turn" or run.conversation.progress.partial or not (schema := hook and hook(run)):
        return target
    is_taken = route.model.takes_schema(beside_tools=bool(run.tools)) and route.name not in run.refused_schema
    return with_schema(target, schema) if is_taken else target


def _stream(run: Run, text: str) -> None:
    if run.harness.watchers:
        run.announce(Delta(text))


def _encoder(run: Run, target: Target) -> Encoder:
    conversation = run.conversation
    if conversation.target is not target and conversation.target != target:
        run.record(target)
    if run.encoder is None or run.encoder[0] != conversation.generation:
        assert conversation.target is not None and conversation.setup is not None
        run.encoder = conversation.generation, encoder_for(conversation.target, conversation.setup)
    return run.encoder[1]
