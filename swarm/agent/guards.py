"""Loop guards: what to tell, or when to stop, a model that is going nowhere."""

from collections.abc import Callable, Sequence

import orjson

from swarm.agent.run import Run
from swarm.core.conversation import OpenCall
from swarm.core.entries import Ended
from swarm.core.text import excerpt

LONGEST_CYCLE = 3


def stuck(run: Run, times: int) -> Ended | None:
    progress, guards = run.conversation.progress, run.agent.guards
    if progress.bad_turns >= guards.bad_turns:
        what = f"{progress.bad_turns} turns in a row had a call that could not be run, or an empty or cut reply"
        return _failed("guards.bad_turns", what)
    if progress.failures >= guards.failures:
        return _failed("guards.failures", f"every tool call failed in {progress.failures} turns in a row")
    if times >= guards.stop_repeats:
        return _failed("guards.stop_repeats", f"the same calls gave the same results {times} times")
    return None


def notice(run: Run, times: int) -> str | None:
    """Text to append to the next request."""
    progress, guards = run.conversation.progress, run.agent.guards
    notices = []
    if progress.flaw:
        notices.append(progress.flaw)
    elif progress.incomplete == "cut":
        notices.append(
            "Your last reply ran into the output limit, and no call in it was run. "
            "Continue an answer exactly where it stopped; make a call again in smaller parts."
        )
    elif progress.incomplete == "empty":  # some servers swallow a call of a tool that does not exist
        or_call = f", or call one of these tools: {excerpt(', '.join(run.tools), 300)}" if run.tools else ""
        notices.append(f"Your last reply was empty. Go on with the request above: answer in plain words{or_call}.")
    if times >= guards.warn_repeats:
        notices.append(
            f"You have made the same calls {times} times with the same results. "
            "Try another way, or answer with what you have; more repeats will stop this run."
        )
    limit = run.budget.iterations or 0
    left = limit - progress.iterations
    if guards.budget_notice and progress.iterations and 0 < left <= min(5, max(1, limit // 10)):
        notices.append(f"Turns left, this one included: {left} of {limit}. Keep working; do what matters most first.")
    return "\n".join(f"[swarm] {each}" for each in notices) or None


def repeats(turns: Sequence[list[OpenCall]], polls: Callable[[str], bool]) -> int:
    """How many times in a row the latest turn, or short cycle of turns, has come out the same."""
    most = 1
    for period in range(1, LONGEST_CYCLE + 1):
        same = 0
        while same + period < len(turns) and _same(turns[-1 - same], turns[-1 - same - period]):
            same += 1
        if same >= period and not any(polls(each.call.name) for back in range(period) for each in turns[-1 - back]):
            most = max(most, same // period + 1)
    return most


def repeats_in(run: Run) -> int:
    def polls(name: str) -> bool:
        return name in run.agent.guards.polling or (name in run.tools and run.tools[name].polls)

    return repeats(run.conversation.progress.recent, polls)


def _same(one: list[OpenCall], other: list[OpenCall]) -> bool:
    if len(one) != len(other):
        return False
    for a, b in zip(one, other, strict=True):
        if not (a.call.name == b.call.name and a.result and b.result and a.result.text == b.result.text):
            return False
        if a.result.images != b.result.images or _parsed(a.call.arguments) != _parsed(b.call.arguments):
            return False
    return True


def _parsed(arguments: str) -> object:
    try:
        return orjson.loads(arguments)
    except orjson.JSONDecodeError:
        return arguments


def _failed(guard: str, what: str) -> Ended:
    return Ended("failed", f"{what} ({guard})", cause=guard)
