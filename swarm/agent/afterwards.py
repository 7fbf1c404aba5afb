"""A side call on behalf of a run that has ended. It counts toward that run's tokens and cost, and the day's."""

import asyncio
from contextlib import nullcontext

from swarm.agent import attempts, caps
from swarm.agent.aside import worded
from swarm.agent.harness import Harness
from swarm.core.budget import Granted
from swarm.core.conversation import Conversation
from swarm.core.entries import Message, Setup, Tokens
from swarm.core.task import Budget
from swarm.models.base import ModelError
from swarm.models.route import Route
from swarm.store import ledger, results


async def consult(harness: Harness, run: str, model_name: str, system: str, prompt: str) -> str | None:
    """One attempt, without tools. `None` if a cap leaves no room; raises `ModelError` if the call fails."""
    route = attempts.best_of(harness.providers.chain(model_name, harness.config.models))
    if route is None:
        raise ModelError("transient", f"the model {model_name} is backing off")
    await asyncio.sleep(attempts.wait_for(route))
    await route.settings.learn_window()
    async with route.slots or nullcontext():
        return await route.adapting(lambda: _consult(harness, run, route, system, prompt))


async def _consult(harness: Harness, run: str, route: Route, system: str, prompt: str) -> str | None:
    config, store, model = harness.config, harness.store, route.model
    agent = config.agents[(await store.read(results.find, run))["agent"]]
    task, _ = await store.read(results.task_of, run)
    conversation, provider = Conversation([Setup(system, [], ""), Message(prompt)]), route.provider
    encoder, estimate = worded(provider, conversation)
    budget = Budget.model_construct(**vars(agent.budget)).lowered_by(task.budget)
    wanted = caps.wanted(model, estimate, model.output_limit, iteration=False)
    verdict = await store.insist(ledger.reserve_afterwards, run, wanted, caps.caps_of(config, agent, budget))
    if not isinstance(verdict, Granted):
        return None

    async def charge(used: Tokens) -> None:
        caps.price(model, used)
        await store.insist(ledger.charge_afterwards, run, used)

    try:
        reply = await route.ask(provider, encoder.request(None, verdict.output, tools=False), conversation)
    except ModelError as error:
        await charge(error.used or Tokens())
        raise
    await charge(reply.tokens)
    return reply.text
