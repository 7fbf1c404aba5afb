"""The loop. What it does next depends on the journal alone, so recovery is this same code run again."""

from dataclasses import replace

from swarm.agent import caps, guards
from swarm.agent.act import act
from swarm.agent.run import Outcome, Run, Stop
from swarm.agent.think import think
from swarm.core.entries import Ended
from swarm.core.waits import Wait
from swarm.store.steps import Park

_CLOSING = (
    "You have used all {limit} iterations, and tools are now off. "
    "Report briefly what is done, what you found, and what is left to do."
)


async def react(run: Run) -> Outcome:
    """Ask the model, run its calls, and repeat until it answers or must stop."""
    conversation = run.conversation
    while True:
        progress = conversation.progress
        if conversation.turn:
            if park := await act(run):
                return park
        elif progress.answer is not None:
            return finish(run, progress.answer)
        elif stuck := guards.stuck(run, repeats := guards.repeats_in(run)):
            return stuck
        elif run.budget.iterations and progress.iterations >= run.budget.iterations:
            return await close(run, run.budget.iterations)
        else:
            await think(run, notice=guards.notice(run, repeats))


def finish(run: Run, answer: str) -> Outcome:
    """An answer completes a run only when its background children have answered."""
    return Park(Wait.CHILD) if run.conversation.progress.detached else Ended("completed", output=answer)


async def close(run: Run, limit: int) -> Ended:
    """At the cap on iterations, one side call without tools reports what is done and what is left."""
    progress = run.conversation.progress
    try:
        while progress.report is None:
            await think(run, notice=_CLOSING.format(limit=limit), purpose="closing")
    except Stop as stop:
        # Failing to get the report does not change why the run ended.
        if isinstance(stop.outcome, Park) or stop.outcome.status == "cancelled":
            raise
    return replace(caps.exhausted("budget.iterations", limit), output=progress.report or None)
