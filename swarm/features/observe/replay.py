"""One request of a run: finding it, and sending it to another model."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from swarm.agent import caps
from swarm.agent.files import with_images
from swarm.core.conversation import Conversation
from swarm.core.entries import Entry, FailedRequest, Ordered, Reply, Target
from swarm.core.errors import NotFound
from swarm.features.observe.spans import model_span_id
from swarm.models.adapters import encoder_for
from swarm.models.images import StreamedBody, whole
from swarm.models.replay import ReplayedRequest, requests
from swarm.models.route import Route
from swarm.store import files
from swarm.store.base import Store
from swarm.store.journal import Line


class RecordedRequest(NamedTuple):
    asked: ReplayedRequest
    conversation: Conversation  # as it stood then
    target: Target


def find(entries: Sequence[Entry], run: str, iteration: int | None, *, purpose: str = "turn") -> RecordedRequest:
    """The request of one iteration (by default the latest), of the critique after it, or of the closing report."""
    found, made = None, 0
    for asked in requests(entries):
        if asked.run != run:
            continue
        made = asked.iteration or made
        if asked.reply.purpose == purpose and iteration in (None, made):
            found = asked
            if iteration and isinstance(asked.reply, Reply):  # a failure may be followed by the attempt that passed
                break
    if found is None:
        is_graph = any(isinstance(entry, Ordered) and not entry.by for entry in entries)
        raise NotFound(_missing(run, purpose, iteration, made, is_graph))
    position = next(index for index, entry in enumerate(entries) if entry is found.reply)
    conversation = Conversation(entries[:position])
    assert conversation.target is not None
    return RecordedRequest(found, conversation, conversation.target)


def behind_span(lines: Sequence[Line], run: str, span: str) -> ReplayedRequest | None:
    """The request of a span of the kind "model". A side call with a prompt of its own has none."""
    outcome = next((line.entry for line in lines if line.run == run and model_span_id(run, line.id) == span), None)
    if not (isinstance(outcome, Reply | FailedRequest) and outcome.digest):
        return None
    return next((asked for asked in requests(line.entry for line in lines) if asked.reply is outcome), None)


async def as_sent(store: Store, body: bytes) -> tuple[bytes, bool]:
    """A request's body with its images, and whether each of them still has its hash."""
    intact = []

    async def read(sha256: str) -> bytes:
        data = await store.read(files.read, sha256)
        intact.append(hashlib.sha256(data).hexdigest() == sha256)
        return data

    return await whole(StreamedBody(body, read)), all(intact)


async def ask_again(recorded: RecordedRequest, route: Route, store: Store) -> Reply:
    """Encode the same conversation for another model, and make one attempt. Raises `ModelError`."""
    conversation, original = recorded.conversation, recorded.asked.reply
    await route.settings.learn_window()

    async def attempt() -> Reply:
        provider = route.provider
        conversation.apply(provider.target)
        assert conversation.setup is not None
        encoder = encoder_for(provider.target, conversation.setup)
        encoder.catch_up(conversation)
        max_output = original.max_output if route.name == recorded.target.name else route.model.output_limit
        request = encoder.request(original.notice, max_output, tools=original.purpose == "turn")
        return await route.ask(provider, await with_images(store, request), conversation)

    reply = await route.adapting(attempt)
    caps.price(route.model, reply.tokens)
    return reply


def reply_json(model: str, reply: Reply | FailedRequest) -> dict[str, Any]:
    if isinstance(reply, FailedRequest):
        nothing = Reply("", tokens=reply.tokens, seconds=reply.seconds)
        return reply_json(model, nothing) | {"failure": {"cause": reply.cause, "reason": reply.reason}}
    used = reply.tokens
    return {
        "model": model,
        "text": reply.text,
        "reasoning": reply.reasoning,
        "flaw": reply.flaw,
        "failure": None,
        "calls": [asdict(call) for call in reply.calls],
        "cut": reply.cut,
        "tokens": {"input": used.input, "cached": used.cached, "output": used.output},
        "cost": used.cost,
        "seconds": reply.seconds,
    }


def _missing(run: str, purpose: str, iteration: int | None, made: int, is_graph: bool) -> str:
    if purpose == "closing":
        return f"Run {run} made no closing report."
    if purpose == "critique":
        return f"Run {run} wrote no critique{f' after iteration {iteration}' if iteration else ''}."
    if is_graph and not made:
        return f"Run {run} follows a graph and asks no model itself. Replay a child; `swarm trace {run}` names them."
    if not made:
        return f"Run {run} has no iteration that a model was asked for. `swarm show {run}` says how it stands."
    return f"Run {run} has no iteration {iteration}. A model was asked for iterations 1 to {made}."
