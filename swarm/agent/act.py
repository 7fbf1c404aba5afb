"""Running a turn's calls, so that each gets exactly one result."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from swarm.agent import caps, files
from swarm.agent.hooks import Refusal
from swarm.agent.run import Run, Stop
from swarm.core.conversation import OpenCall
from swarm.core.entries import Fault, Started, ToolResult, Waiting
from swarm.core.errors import SwarmError, ToolError, suggest
from swarm.store.steps import Park
from swarm.tools.context import Context
from swarm.tools.registry import OutcomeUnknown, Output, Pending, Tool, as_output
from swarm.tools.signature import Arguments, BadArguments

log = logging.getLogger(__name__)

UNKNOWN = "Outcome unknown: this call may or may not have had its effect. Check before you repeat it."
_HELD_BACK = "Not run: a new message came first. Read it, and make this call again only if it is still wanted."


@dataclass(slots=True)
class RunContext(Context):
    """The context of swarm's own tools, which may use the whole run."""

    run: Run


async def act(run: Run) -> Park | None:
    """Run the next group of calls: adjacent concurrent ones together, any other alone. Gives what it must wait for."""
    group = _next_group(run)
    due = [call for call in group if not call.waiting]
    if due and due[0].started:
        await _recover(run, due[0])
        return None
    if due and run.lease.origin.attended:
        await run.commit()  # for the inbox: nobody should be asked to approve what they have just called off
    if _hold_back(run, due):
        return None
    if limit := run.budget.tool_calls:
        due = due[: max(0, limit - run.conversation.progress.tool_calls - (len(group) - len(due)))]
    if not due:
        if waiting := next((call.waiting for call in group if call.waiting), None):
            return Park(waiting.on)
        raise Stop(caps.exhausted("budget.tool_calls", limit or 0))
    ready = [(call, *checked) for call in due if (checked := _check(run, call)) and _allowed(run, call, *checked)]
    if not ready:
        return None
    run.stop_if_draining()
    for call, tool, _ in ready:
        if tool.effect == "unsafe":
            run.record(Started(call.call.id))
    if not _may_go_ahead(run, ready):
        await run.commit()
        if _hold_back(run, [call for call, _, _ in ready]):
            return None
    if len(ready) == 1:
        await _perform(run, *ready[0])
    else:
        await asyncio.gather(*(_perform(run, *each) for each in ready))
    return None


async def abandon(run: Run, why: str) -> None:
    """Give each open call its result, for a run that will not get to them."""
    toolbox = run.harness.toolbox
    for call in run.conversation.open_calls:
        if call.started:
            await _recover(run, call)
            continue
        tool = toolbox.internal.get(call.call.name) or toolbox.tools.get(call.call.name)
        own = None
        if call.waiting and tool and tool.abandon:
            own = tool.abandon(RunContext(run, call.call.id), call.waiting.on, why)
        output = own or Output(f"This call was interrupted or not run: {why}.", fault="skipped")
        _answer(run, call, output.text, output.fault)


def _may_go_ahead(run: Run, ready: list[tuple[OpenCall, Tool, Arguments]]) -> bool:
    """Whether calls can run before the reply that made them is committed. If a crash loses it, its reservation counts.

    The reply is in the step for as long as its settlement is, and any other call would have committed both.
    """
    return run.step.used is not None and all(tool.only_looks and not call.step for call, tool, _ in ready)


def _hold_back(run: Run, calls: list[OpenCall]) -> bool:
    """Skip the calls that a steer has overtaken. A graph's steps go on, as does a call that has begun and waited."""
    overtaken = [
        call
        for call in calls
        if call.steered and (call.by or not call.step) and (not call.released or call.released.by)
    ]
    for call in overtaken:
        _answer(run, call, _HELD_BACK, "skipped")
    return bool(overtaken)


def _next_group(run: Run) -> list[OpenCall]:
    def concurrent(call: OpenCall) -> bool:
        tool = run.tools.get(call.call.name)
        return tool is not None and tool.concurrent and not call.started

    calls = run.conversation.open_calls
    if calls[0].step:
        return _next_steps(run, [call for call in calls if call.step])
    return list(takewhile(concurrent, calls)) or calls[:1]


def _next_steps(run: Run, steps: list[OpenCall]) -> list[OpenCall]:
    """Steps that are open together are independent. Those that start at a commit go first, or they would start last."""
    if interrupted := [call for call in steps if call.started and not call.waiting]:
        return interrupted[:1]
    early = {name for name, tool in run.tools.items() if tool.starts_at_commit}
    first = [call for call in steps if call.waiting or call.call.name in early]
    return steps if all(call.waiting for call in first) else first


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


def _allowed(run: Run, call: OpenCall, tool: Tool, arguments: Arguments) -> bool:
    for gate in run.harness.hooks.gates:
        if (held := gate(run, call, tool, arguments)) is None:
            continue
        if isinstance(held, Refusal):
            _answer(run, call, f"Error: {held.why}", "denied")
        else:
            run.record(Waiting(call.call.id, held.on, held.ref))
        return False
    return True


async def _perform(run: Run, call: OpenCall, tool: Tool, arguments: Arguments) -> None:
    run.mark_untrusted(tool.untrusted)  # an error may quote the source too
    await _record_result(run, call, tool.call(RunContext(run, call.call.id), arguments))
    run.step.progress = True


async def _recover(run: Run, call: OpenCall) -> None:
    """An unsafe call that was started is never run again."""
    tool = run.harness.toolbox.tools.get(call.call.name)
    if tool and tool.recover:
        run.mark_untrusted(run.tools.get(tool.name, tool).untrusted)
        await _record_result(run, call, tool.recover(RunContext(run, call.call.id)))
    else:
        _answer(run, call, f"{UNKNOWN}\nIt was interrupted.", "unknown")


async def _record_result(run: Run, call: OpenCall, work: Awaitable[Any]) -> None:
    began = time.monotonic()
    try:
        value = await work
        for hook in run.harness.hooks.after_call:
            value = hook(run, call, value)
        if isinstance(value, Pending):
            run.record(Waiting(call.call.id, value.on, value.ref))
            return
        output = as_output(value)
    except (OutcomeUnknown, TimeoutError, ConnectionError) as error:
        detail = str(error) or type(error).__name__
        output = Output(f"{UNKNOWN}\n{detail}", fault="unknown") if call.started else _error(detail)
    except (ToolError, SwarmError) as error:
        output = _error(str(error))
    except Exception as error:  # a bug in the tool: the model gets an error, and the log a traceback
        log.warning("The tool %s raised.", call.call.name, exc_info=True, extra={"run": run.lease.id})
        output = _error(f"{type(error).__name__}: {error}")
    text, images = await files.take_output(run, output) if output.images or output.files else (output.text, ())
    seconds = time.monotonic() - began
    result = ToolResult(call.call.id, text, output.fault, seconds, data=output.data, images=images)
    run.record(run.fit(result, output.keeps_start))


def _error(why: str) -> Output:
    return Output(f"Error: {why}", fault="error")


def _answer(run: Run, call: OpenCall, text: str, fault: Fault | None) -> None:
    run.record(run.fit(ToolResult(call.call.id, text, fault)))
