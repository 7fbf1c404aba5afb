"""A side call within a run: a question of its own, which the conversation neither feeds nor sees."""

from dataclasses import replace

from swarm.agent import attempts, caps
from swarm.agent.run import Run
from swarm.core.conversation import Conversation
from swarm.core.entries import Aside, Message, Setup
from swarm.core.text import estimate_tokens
from swarm.models.adapters import encoder_for
from swarm.models.base import Encoder, Provider
from swarm.models.route import Route


async def aside(
    run: Run, purpose: str, system: str, text: str, *, model: str | None = None, patient: bool = True
) -> Aside:
    """Ask the run's model, or another, without tools. The answer is journaled with its tokens by the next commit.

    It is no iteration, but counts toward tokens and cost. A run has one reservation, so make one such call at a time.
    Raises `Unanswered`, and `Stop` at a cap, on a cancel or to park. For `patient`, see `attempts.persist`.
    """
    assert purpose not in ("turn", "closing")
    system, text = run.harness.mask(system), run.harness.mask(text)

    async def attempt(route: Route) -> Aside:
        conversation, provider = Conversation([Setup(system, [], ""), Message(text)]), route.provider
        encoder, estimate = worded(provider, conversation)
        max_output = None
        while max_output is None:  # mail is for the conversation, and changes nothing here
            wanted = attempts.output_limit(run, route, estimate)
            max_output = await caps.reserve(run, route.model, estimate, wanted, purpose)
        request = encoder.request(None, max_output, tools=False)
        question = attempts.Question(provider, conversation, request, purpose, max_output)
        reply = await attempts.send(run, route, question)
        run.record(answer := Aside(purpose, route.name, reply.text, reply.tokens, reply.cut, reply.seconds))
        return answer

    return await attempts.persist(run, model or attempts.model_of(run), attempt, patient=patient)


def worded(provider: Provider, conversation: Conversation) -> tuple[Encoder, int]:
    """A conversation that will not go on, worded for a model, and the tokens that it is likely to take."""
    target = provider.target
    assert conversation.setup is not None
    # Nothing will repeat this prefix, and writing to a cache costs more than not using it.
    encoder = encoder_for(replace(target, options=target.options | {"cache": "none"}), conversation.setup)
    return encoder, estimate_tokens(encoder.catch_up(conversation))
