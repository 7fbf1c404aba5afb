"""A front end's own request, such as a chat's title: one call of the agent's model, with no run and no tools."""

import asyncio

from swarm.agent import caps
from swarm.agent.run import Harness
from swarm.config.caps import renewing_caps
from swarm.core.budget import Granted, check_budget
from swarm.core.conversation import Conversation
from swarm.core.entries import Message, Reply, Setup, Tokens
from swarm.core.errors import Full, Unavailable
from swarm.core.text import estimate_tokens
from swarm.models.adapters import encoder_for
from swarm.models.base import ModelError
from swarm.models.gate import TurnedBack
from swarm.models.route import Route
from swarm.store import ledger

_MOST_OUTPUT = 2000
_SECONDS = 120
_SYSTEM = "Do as the message says, briefly."


async def ask_plainly(harness: Harness, agent: str, user: str | None, system: str, text: str) -> Reply:
    """It counts toward the daily and monthly caps, but reserves nothing under them."""
    config, settings = harness.config, harness.config.agents[agent]
    name = config.model_of(settings)
    route = harness.providers.route(name, config.models[name])
    setup, message = Setup(harness.mask(system) or _SYSTEM, [], ""), Message(harness.mask(text))
    estimate = estimate_tokens(len(setup.system) + len(message.text))
    wanted = caps.wanted(route.model, estimate, min(_MOST_OUTPUT, route.model.output_limit), iteration=False)
    limits = renewing_caps(config, settings, user)
    verdict = check_budget(wanted, await harness.store.read(ledger.accounts, agent, limits))
    if not isinstance(verdict, Granted):
        raise Full(f"{verdict.cap.name} ({verdict.cap.limit:g}) leaves no room for this request.")
    used = Tokens()

    async def attempt() -> Reply:
        nonlocal used
        provider, conversation, gate = route.provider, Conversation([setup, message]), route.traffic.gate
        encoder = encoder_for(provider.target, setup)
        encoder.catch_up(conversation)
        sent = await gate.enter(0, estimate + verdict.output)
        used = Tokens(estimate, 0, verdict.output)  # a call that is cut short may be billed in full
        try:
            reply = await route.ask(provider, encoder.request(None, verdict.output, tools=False), conversation)
            used = reply.tokens
            return reply
        except ModelError as error:
            used = error.used or Tokens()
            raise
        finally:
            gate.leave(sent, used.input + used.output)

    try:
        async with asyncio.timeout(_SECONDS):
            return await route.adapting(attempt)
    except (ModelError, TurnedBack, TimeoutError) as error:
        raise Unavailable(_explained(route, error)) from None
    finally:
        if used.input:
            caps.price(route.model, used)
            await harness.store.write(ledger.book, agent, "http", used, 0, user, retry=True)


def _explained(route: Route, error: Exception) -> str:
    return route.explain(error) if isinstance(error, ModelError) else f"The model {route.name} does not answer."
