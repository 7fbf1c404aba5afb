"""A side call on behalf of a run that has ended. It counts toward that run's tokens and cost, and the day's."""

from swarm.agent import caps
from swarm.agent.harness import Harness
from swarm.core.budget import Granted
from swarm.core.conversation import Conversation
from swarm.core.entries import Message, Setup, Tokens
from swarm.core.task import Budget
from swarm.core.text import estimate_tokens
from swarm.models.base import ModelError
from swarm.models.registry import encoder_for
from swarm.store import ledger, results


async def consult(harness: Harness, run: str, model_name: str, system: str, prompt: str) -> str | None:
    """One attempt, without tools. `None` if a cap leaves no room; raises `ModelError` if the call fails."""
    config, store = harness.config, harness.store
    agent = config.agents[(await store.read(results.find, run))["agent"]]
    task, _ = await store.read(results.task_of, run)
    model = config.models[model_name]
    provider = harness.providers.get(model_name, model)
    encoder = encoder_for(provider.target, Setup(system, [], ""))
    estimate = estimate_tokens(encoder.catch_up(Conversation([Message(prompt)])))
    budget = Budget.model_construct(**vars(agent.budget)).lowered_by(task.budget)
    wanted = caps.wanted(model, estimate, model.output_limit, iteration=False)
    verdict = await store.insist(ledger.reserve_afterwards, run, wanted, caps.caps_of(config, agent, budget))
    if not isinstance(verdict, Granted):
        return None
    try:
        reply = await provider.complete(encoder.request(None, verdict.output, tools=False).body, lambda _: None)
    except ModelError:
        await store.insist(ledger.charge_afterwards, run, Tokens())
        raise
    used = reply.tokens if reply.tokens.input else Tokens(estimate, 0, estimate_tokens(len(reply.text)))
    caps.price(model, used)
    await store.insist(ledger.charge_afterwards, run, used)
    return reply.text
