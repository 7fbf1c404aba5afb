"""One call that puts the conversation to the model: measure, reserve, ask, record."""

from functools import partial

from swarm.agent import attempts, caps, compression
from swarm.agent.attempts import Question, Unanswered
from swarm.agent.compression import Fill
from swarm.agent.harness import Delta
from swarm.agent.run import Run, Stop
from swarm.core.entries import Target
from swarm.models.adapters import encoder_for
from swarm.models.base import Encoder
from swarm.models.route import Route


async def think(run: Run, *, notice: str | None = None, purpose: str = "turn") -> None:
    """Record the model's reply, unless mail or a compression comes first: then the caller decides again.

    Only a turn may call tools.
    """
    try:
        full = await attempts.persist(run, attempts.model_of(run), partial(_attempt, run, notice, purpose))
    except Unanswered as failure:
        # An output limit that is refused however small means that the input leaves it no room.
        if failure.kind not in ("input_too_long", "output_limit"):
            raise Stop(failure.ending(run)) from None
        assert run.encoder is not None
        refused = compression.measure(run, failure.route.model, run.encoder[1].catch_up(run.conversation))
        await compression.after_overflow(run, refused, failure)
    else:
        if full:
            await compression.at_threshold(run, full)


async def _attempt(run: Run, notice: str | None, purpose: str, route: Route) -> Fill | None:
    """Gives how full the window is, if it is too full to ask."""
    encoder = _encoder(run, (provider := route.provider).target)
    fill = compression.measure(run, route.model, encoder.catch_up(run.conversation))
    if compression.is_due(run, fill):
        return fill
    wanted = attempts.output_limit(run, route, fill.tokens)
    if (max_output := await caps.reserve(run, route.model, fill.tokens, wanted, purpose)) is None:
        return None
    request = encoder.request(notice, max_output, tools=purpose == "turn")
    question = Question(provider, run.conversation, request, purpose, max_output, notice)
    reply = await attempts.send(run, route, question, partial(_stream, run))
    reply.purpose, reply.notice, reply.max_output = purpose, notice, max_output
    reply.digest, reply.size = request.digest, fill.size
    if purpose != "turn":
        reply.calls = []
    run.conversation.make_ids_unique(reply.calls)
    run.record(reply)
    return None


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
