"""The ways to take a run to an outcome. Like the plain loop, each goes by the journal alone."""

from collections.abc import Awaitable, Callable

from swarm.agent.loop import react
from swarm.agent.run import Outcome, Run
from swarm.config.strategies import StrategyName
from swarm.core.entries import Ended, Hidden
from swarm.features.strategies import graph, plan, verify
from swarm.features.strategies.state import Following, Steps

# Each is called again after a crash, a wait or a late inbox message.
_STRATEGIES: dict[StrategyName, Callable[[Run], Awaitable[Outcome]]] = {
    "react": react,
    "plan": plan.work,
    "graph": graph.work,
}


async def work(run: Run) -> Outcome:
    """An answer completes a run only when it passes its checks."""
    strategy = _strategy_of(run)
    verify.require_price(run)
    while True:
        if ending := await verify.reflect(run, may_retry=strategy != "graph"):
            return ending
        outcome = await _STRATEGIES[strategy](run)
        if not (isinstance(outcome, Ended) and outcome.status == "completed"):
            return outcome
        if ending := await verify.check_answer(run, outcome):
            return ending


async def provide_tools(run: Run) -> None:
    if _strategy_of(run) == "plan":
        run.tools[plan.run_plan.name] = plan.run_plan


def begin(run: Run) -> None:
    if (strategy := _chosen_for(run)) != "react":
        run.record(Following(strategy))
    if strategy == "graph":
        run.record(Hidden())


def _strategy_of(run: Run) -> StrategyName:
    return run.conversation.state(Steps).strategy if run.has_begun else _chosen_for(run)


def _chosen_for(run: Run) -> StrategyName:
    return "react" if run.is_subtask else run.agent.strategy
