"""A side call within a run: a model call with its own prompt, outside the conversation."""

from dataclasses import replace

from swarm.agent import caps, retries
from swarm.agent.files import with_images
from swarm.agent.run import Run
from swarm.agent.sending import ModelCall, Turn
from swarm.core.conversation import Conversation
from swarm.core.entries import Message, Setup, SideCall
from swarm.core.files import StoredFile
from swarm.core.text import estimate_tokens
from swarm.models.adapters import encoder_for
from swarm.models.route import Route


async def side_call(
    run: Run,
    purpose: str,
    system: str,
    text: str,
    *,
    model: str | None = None,
    required: bool = True,
    images: tuple[StoredFile, ...] = (),
) -> SideCall:
    """Ask the run's model, or another, without tools. The answer is journaled with its tokens by the next commit.

    It counts toward tokens and cost, not iterations. A run has one reservation, so make one such call at a time.
    Raises `Unanswered`, and `Stop` at a cap, on a cancel or to park. For `required`, see `call_with_retries`.
    """
    assert purpose not in ("turn", "closing")
    setup, text = Setup(run.harness.mask(system), [], ""), run.harness.mask(text)

    async def attempt(route: Route) -> SideCall:
        conversation, provider = Conversation([setup, Message(text, images=images)]), route.provider
        # Nothing will repeat this prefix, and writing to a cache costs more than not using it.
        encoder = encoder_for(replace(provider.target, options=provider.target.options | {"cache": "none"}), setup)
        estimate = estimate_tokens(encoder.catch_up(conversation))
        wanted, max_output = retries.output_limit(run, route, estimate), None
        async with Turn(run, route, estimate + wanted) as turn:
            while max_output is None:  # inbox entries go to the conversation, and change nothing here
                max_output = await caps.reserve(run, route.model, estimate, wanted, purpose)
            request = await with_images(run.store, encoder.request(None, max_output, tools=False))
            reply = await turn.send(ModelCall(provider, conversation, request, purpose, max_output))
        run.record(answer := SideCall(purpose, route.name, reply.text, reply.tokens, reply.cut, reply.seconds))
        return answer

    return await retries.call_with_retries(run, model or retries.model_of(run), attempt, required=required)
