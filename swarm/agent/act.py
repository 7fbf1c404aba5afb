"""Running a turn's calls, so that each gets exactly one result."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from swarm.agent import caps
from swarm.agent.harness import Refusal
from swarm.agent.report import account
from swarm.agent.run import Run, Stop
from swarm.core.conversation import OpenCall
from swarm.core.entries import Fault, Started, ToolResult, Waiting
from swarm.core.errors import SwarmError, ToolError, suggest
from swarm.core.text import clip, valid
from swarm.store.steps import Park
from swarm.tools.context import Context
from swarm.tools.registry import OutcomeUnknown, Pending, Tool, as_text
from swarm.tools.signature import Arguments, BadArguments

log = logging.getLogger(__name__)

_UNKNOWN = "Outcome unknown: this call may or may not have had its effect. Check before you repeat it."


@dataclass(slots=True)
class RunContext(Context):
    """The context of swarm's own tools, which reach into the run."""

    run: Run


async def act(run: Run) -> Waiting | None:
    """Run the next group of calls: concurrent neighbours together, any other alone. Gives what it must wait for."""
    group = _next_group(run)
    due = [call for call in group if not call.waiting]
    if not due:
        return await _wait(run, group[0].waiting)
    if due[0].started:
        await _recover(run, due[0])
        return None
    if limit := run.budget.tool_calls:
        due = due[: max(0, limit - run.conversation.progress.tool_calls - (len(group) - len(due)))]
        if not due:
            if waiting := next((call.waiting for call in group if call.waiting), None):
                return await _wait(run, waiting)
            raise Stop(caps.exhausted("budget.tool_calls", limit))
    ready = [(call, *checked) for call in due if (checked := _check(run, call)) and _passes(run, call, *checked)]
    if not ready:
        return None
    run.stop_if_draining()
    for call, tool, _ in ready:
        if tool.effect == "unsafe":
            run.record(Started(call.call.id))
    await run.commit()
    if len(ready) == 1:
        await _perform(run, *ready[0])
    else:
        await asyncio.gather(*(_perform(run, *each) for each in ready))
    return None


async def abandon(run: Run, why: str) -> None:
    """Give each open call its result, for a run that will not get to them."""
    for call in run.conversation.open_calls:
        if call.started:
            await _recover(run, call)
        elif call.waiting and call.waiting.on == "child":
            _answer(run, call, f"{_UNKNOWN}\nThe child was interrupted: {why}.", "unknown")
        elif call.waiting and call.waiting.on == "plan":
            steps = account(run.conversation.progress.ordered, call.call.id, run.config.limits.tool_output_chars)
            _answer(run, call, f"{steps}\n\n[swarm] The plan stopped here, and no other step ran: {why}.", "skipped")
        else:
            _answer(run, call, f"This call was interrupted or not run: {why}.", "skipped")


def _next_group(run: Run) -> list[OpenCall]:
    def concurrent(call: OpenCall) -> bool:
        tool = run.tools.get(call.call.name)
        return tool is not None and tool.concurrent and not call.started

    calls = run.conversation.open_calls
    return _next_steps(calls) if calls[0].step else list(takewhile(concurrent, calls)) or calls[:1]


def _next_steps(calls: list[OpenCall]) -> list[OpenCall]:
    """Steps that are open together are independent. Children go first, as they start only with the next commit."""
    steps = [call for call in calls if call.step]
    if interrupted := [call for call in steps if call.started]:
        return interrupted[:1]
    if any(call.call.name == "delegate" and not call.waiting for call in steps):
        return [call for call in steps if call.call.name == "delegate" or call.waiting]
    return steps


def _check(run: Run, call: OpenCall) -> tuple[Tool, Arguments] | None:
    """The call's tool and arguments. If it cannot run, it gets an error that the model can act on."""
    name = call.call.name
    if name in run.withheld:
        _answer(run, call, f"Error: {name} is not available: {run.withheld[name]}.", "denied")
    elif (tool := run.tools.get(name)) is None:
        near = suggest(name, run.tools)
        listing = f"{near} Valid names: {', '.join(run.tools)}." if near.endswith("?") else near
        _answer(run, call, f"Error: there is no tool named {name[:100]!r}. {listing}", "invalid")
    else:
        try:
            return tool, tool.validate(call.call.arguments)
        except BadArguments as error:
            _answer(run, call, f"Error: bad arguments for {name}. {error}", "invalid")
    return None


def _passes(run: Run, call: OpenCall, tool: Tool, arguments: Arguments) -> bool:
    for gate in run.harness.gates:
        if (held := gate(run, call, tool, arguments)) is None:
            continue
        if isinstance(held, Refusal):
            _answer(run, call, f"Error: {held.why}", "denied")
        else:
            run.record(Waiting(call.call.id, held.on, held.ref))
        return False
    return True


async def _wait(run: Run, waiting: Waiting | None) -> Waiting | None:
    """A wait that has a deadline parks from here."""
    due = [seconds for timer in run.harness.timers if (seconds := await timer(run)) is not None]
    if waiting and due:
        raise Stop(Park(waiting.on, min(due)))
    return waiting


async def _perform(run: Run, call: OpenCall, tool: Tool, arguments: Arguments) -> None:
    await _conclude(run, call, tool.call(RunContext(run, call.call.id), arguments))
    run.step.progress = True


async def _recover(run: Run, call: OpenCall) -> None:
    """An unsafe call that was started is never run again."""
    tool = run.harness.toolbox.tools.get(call.call.name)
    if tool and tool.recover:
        await _conclude(run, call, tool.recover(RunContext(run, call.call.id)))
    else:
        _answer(run, call, f"{_UNKNOWN}\nIt was interrupted.", "unknown")


async def _conclude(run: Run, call: OpenCall, work: Awaitable[Any]) -> None:
    began = time.monotonic()
    fault: Fault | None = None
    try:
        value = await work
        if isinstance(value, Pending):
            run.record(Waiting(call.call.id, value.on, value.ref))
            return
        text = as_text(value)
    except (OutcomeUnknown, TimeoutError, ConnectionError) as error:
        detail = str(error) or type(error).__name__
        text, fault = (f"{_UNKNOWN}\n{detail}", "unknown") if call.started else (f"Error: {detail}", "error")
    except (ToolError, SwarmError) as error:
        text, fault = f"Error: {error}", "error"
    except Exception as error:  # a tool's bug is the model's to work round, and the operator's to read about
        log.warning("The tool %s raised.", call.call.name, exc_info=True, extra={"run": run.lease.id})
        text, fault = f"Error: {type(error).__name__}: {error}", "error"
    _answer(run, call, text, fault, time.monotonic() - began)


def _answer(run: Run, call: OpenCall, text: str, fault: Fault | None, seconds: float = 0.0) -> None:
    limits, whole = run.config.limits, None
    text = run.harness.mask(valid(text))
    if len(text) > limits.tool_output_chars:
        whole = clip(text, limits.kept_output_chars, "limits.kept_output_chars")
        text = clip(text, limits.tool_output_chars, "limits.tool_output_chars")
        if "recall" in run.tools:
            text += f'\n[recall with id "{call.call.id}" pages through all of it]'
    run.record(ToolResult(call.call.id, text, fault, seconds, whole))
