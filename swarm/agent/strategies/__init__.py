"""Strategies: the ways to take a run to an outcome. Like the plain loop, each goes by the journal alone."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from swarm.agent.loop import react
from swarm.agent.run import Outcome, Run
from swarm.agent.strategies import graph, plan, verify
from swarm.config.strategies import StrategyName
from swarm.core.entries import Ended, Note
from swarm.store.steps import Park
from swarm.tools.registry import Tool


class Strategy(NamedTuple):
    work: Callable[[Run], Awaitable[Outcome]]  # called again after a crash, a wait or late mail
    tools: tuple[Tool, ...] = ()  # that it adds to the agent's
    reflects: bool = True  # it can do better when it is told of a miss


STRATEGIES: dict[StrategyName, Strategy] = {
    "react": Strategy(react),
    "plan": Strategy(plan.work, (plan.run_plan,)),
    "graph": Strategy(graph.work, reflects=False),
}


async def work(run: Run) -> Outcome:
    """An answer completes a run only when its background children have answered, and it passes its checks."""
    strategy = STRATEGIES[followed_by(run)]
    while True:
        if ending := await verify.reflect(run, may_retry=strategy.reflects):
            return ending
        outcome = await strategy.work(run)
        if not (isinstance(outcome, Ended) and outcome.status == "completed"):
            return outcome
        if run.conversation.progress.detached:
            return Park("child")
        if ending := await verify.examine(run, outcome):
            return ending


def chosen_for(run: Run) -> StrategyName:
    return "react" if run.is_subtask else run.agent.strategy


def follow(run: Run, name: StrategyName) -> None:
    """A run keeps the strategy that it began with, whatever a reload says."""
    if name != "react":
        run.record(Note("strategy", name))


def followed_by(run: Run) -> StrategyName:
    name: StrategyName = run.conversation.progress.notes.get("strategy", "react")
    return name
