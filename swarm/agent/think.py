"""One model call: reserve, ask, record."""

import asyncio
import logging
import time

from swarm.agent import caps
from swarm.agent.harness import Delta
from swarm.agent.run import Run, Stop
from swarm.config.models import Model
from swarm.core.backoff import backoff
from swarm.core.entries import Ended, Reply, Tokens
from swarm.core.text import estimate_tokens
from swarm.models.base import Encoder, ModelError, Provider
from swarm.models.registry import encoder_for

log = logging.getLogger(__name__)


async def think(run: Run, *, notice: str | None = None, purpose: str = "turn") -> None:
    """Put the conversation to the model and record its reply, unless mail comes first. Only a turn may call tools."""
    name = run.lease.origin.model or run.config.model_of(run.agent)
    model = run.config.models[name]
    provider = run.harness.providers.get(name, model)
    encoder = _encoder(run, provider)
    estimate = estimate_tokens(encoder.catch_up(run.conversation))
    if (max_output := await caps.reserve(run, model, estimate, model.output_limit, purpose)) is None:
        return
    body, digest = encoder.request(notice, max_output, tools=purpose == "turn")
    began = time.monotonic()
    reply = await _ask(run, provider, model, body)
    reply.purpose, reply.notice, reply.max_output, reply.digest = purpose, notice, max_output, digest
    reply.seconds = time.monotonic() - began
    if purpose != "turn":
        reply.calls = []
    if not reply.tokens.input:  # the server reports no usage
        written = len(reply.text) + sum(len(call.arguments) for call in reply.calls)
        reply.tokens = Tokens(estimate, 0, estimate_tokens(written))
    run.conversation.make_ids_unique(reply.calls)
    caps.settle(run, model, reply.tokens, purpose)
    run.record(reply)


def _encoder(run: Run, provider: Provider) -> Encoder:
    conversation = run.conversation
    if conversation.target != provider.target:
        run.record(provider.target)
    if run.encoder is None or run.encoder[0] != conversation.generation:
        assert conversation.setup is not None
        run.encoder = conversation.generation, encoder_for(provider.target, conversation.setup)
    return run.encoder[1]


async def _ask(run: Run, provider: Provider, model: Model, body: bytes) -> Reply:
    attempt = 0
    while True:
        try:
            return await provider.complete(body, lambda text: run.announce(Delta(text)))
        except ModelError as error:
            attempt += 1
            reason = run.harness.mask(f"model {provider.target.name}: {error}")
            if error.kind not in ("transient", "rate_limit") or attempt > model.retries:
                run.settle(Tokens())
                raise Stop(Ended("failed", reason, cause=error.kind)) from None
            log.warning("%s. Trying again.", reason, extra={"run": run.lease.id})
        await asyncio.sleep(backoff(attempt))
