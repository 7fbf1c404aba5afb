"""Background commands as the model sees them: starting one, and the `process` tool."""

import asyncio
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from swarm.agent.act import RunContext
from swarm.agent.run import Run
from swarm.core.conversation import Conversation, Fold
from swarm.core.entries import Entry, FeatureEntry, entry
from swarm.core.errors import SwarmError, ToolError, Unavailable
from swarm.core.text import excerpt
from swarm.core.waits import Wait
from swarm.tools import backends, background, spool
from swarm.tools.background import Command
from swarm.tools.context import Caller, Context
from swarm.tools.registry import OutcomeUnknown, Output, Pending, tool

STRAYS_KILLED = (
    "[It left processes running, and they were killed. To keep a command running, call shell with "
    "`background: true`, and without & or nohup.]\n"
)
_FIRST_LOOK_SECONDS = 0.5  # a command that cannot start says so within this time
_LINES = 100
_ENDED_KEPT = 20
_SPARE_SECONDS = 60  # for a command to be stopped at its time limit


@entry("ProcessAwaited")
class ProcessAwaited(FeatureEntry):
    """A call began to wait for a background command."""

    call: str
    since: float
    seconds: float
    lines: int

    @property
    def seconds_left(self) -> float:
        """A clock that is set back shortens the wait, and does not lengthen it."""
        return self.seconds - abs(time.time() - self.since)


class Waits(Fold, entries=[ProcessAwaited]):
    def __init__(self, conversation: Conversation) -> None:
        super().__init__(conversation)
        self.by_call: dict[str, ProcessAwaited] = {}

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, ProcessAwaited):
            self.by_call[entry.call] = entry


@tool(name="process", effect="idempotent", toolset="shell", polls=True)
async def _process(
    context: RunContext,
    action: Literal["list", "read", "wait", "stop"] = "list",
    id: str = "",
    timeout: float | None = None,
    lines: Annotated[int, Field(ge=1)] = _LINES,
) -> Output | Pending:
    """List your background commands, read one's latest output, wait until it ends, or stop it.

    Args:
        timeout: The most seconds to wait.
        lines: How many of the last lines to show.
    """
    run, commands = context.run, background.commands_in(spool_of(context.run))
    if action == "list":
        return Output("\n".join(await asyncio.gather(*map(_summary, commands))) or _none_known(run))
    if (command := next((each for each in commands if each.id == id.strip()), None)) is None:
        known = f"There are: {', '.join(each.id for each in commands)}." if commands else _none_known(run)
        raise ToolError(f"There is no background command with the id {excerpt(id)!r}. {known}")
    spooled = await (spool.collect if action == "stop" else spool.look)(command.folder)
    if action == "wait" and spooled.running and context.call_id not in run.conversation.state(Waits).by_call:
        seconds = time_limit(timeout, command.seconds + _SPARE_SECONDS)
        run.record(ProcessAwaited(context.call_id, time.time(), seconds, lines))
        return Pending(Wait.PROCESS, command.id)
    return report(command, spooled, lines)


process = replace(_process, gives_way=True)


def time_limit(timeout: float | None, limit: float) -> float:
    """Models write 0 for no limit, and some count in milliseconds."""
    return min(timeout, limit) if timeout and timeout > 0 else limit


def is_offered(run: Run) -> bool:
    return run.tools.get("process") is process


def spool_of(run: Caller) -> Path:
    return backends.of(run).place.spool


async def start(context: RunContext, line: str, seconds: float) -> Output:
    run, top = context.run, spool_of(context.run)
    if not is_offered(run):
        raise ToolError("Background commands are off here, as you lack the `process` tool of the shell.")
    await _make_room(top, run.agent.shell.max_background)
    background.hand_to(top, context.run_id)
    command = Command(top / _id_for(context), line, time.time(), seconds).save()
    try:
        await backends.of(run).execute(command.folder, line, seconds, detach=True)
    except SwarmError:  # nothing was started
        shutil.rmtree(command.folder, ignore_errors=True)
        raise
    await asyncio.sleep(_FIRST_LOOK_SECONDS)
    return await _first_report(command)


async def recover(context: Context) -> Output | None:
    """What became of the background command that an interrupted call started, if it started one."""
    commands = background.commands_in(spool_of(context.run))
    command = next((each for each in commands if each.id == _id_for(context)), None)
    if command and not command.may_run:
        await spool.collect(command.folder)  # it may never have begun
    return await _first_report(command) if command else None


def report(command: Command, spooled: spool.Spooled, lines: int) -> Output:
    every = spooled.output.rstrip().lstrip("\n").split("\n")
    output = "\n".join(every[-lines:])
    earlier = f"[Earlier lines left out: {len(every) - lines:,}]\n" * (len(every) > lines)
    text = f"{earlier}{output}\n{STRAYS_KILLED * spooled.strays}[{command.id} {_state(command, spooled)}]".lstrip("\n")
    data = {"output": output, "id": command.id, "running": spooled.running, "exit_status": spooled.exit_status}
    return Output(text, data, "error" if spooled.exit_status else None)


async def _first_report(command: Command) -> Output:
    try:
        spooled = await spool.look(command.folder)
    except Unavailable as error:
        raise OutcomeUnknown(f"{error} If the command has started, its id is {command.id}.") from None
    return report(command, spooled, _LINES)


def _state(command: Command, spooled: spool.Spooled) -> str:
    if spooled.running:
        ending = "" if background.is_of_session(command.folder.parent) else ", and your final answer stops it"
        return f"is running in the background, for {command.seconds:g} s at most{ending}"
    if spooled.exit_status is not None:
        return f"ended with exit status {spooled.exit_status}"
    if spooled.timed_out:
        return f"was stopped at its time limit of {command.seconds:g} s (timeout, or shell.background_timeout)"
    return "was stopped" if spooled.stopped else "could not be reached, and may run on until its time limit"


async def _summary(command: Command) -> str:
    try:
        state = _state(command, await spool.look(command.folder))
    except Unavailable:
        state = "is on a host that cannot be reached"
    return f"{command.id} {state}: {excerpt(command.line, 200)}"


async def _make_room(top: Path, most: int) -> None:
    """Refuse one command too many, and forget the oldest that have ended."""
    await asyncio.gather(*(_summary(each) for each in background.commands_in(top) if each.may_run))
    commands = background.commands_in(top)
    if len(running := [each for each in commands if each.may_run]) >= most:
        ids = ", ".join(each.id for each in running)
        raise ToolError(f"shell.max_background is {most}, and these are running: {ids}. Stop one with `process`.")
    for ended in [each for each in commands if each not in running][:-_ENDED_KEPT]:
        shutil.rmtree(ended.folder, ignore_errors=True)


def _id_for(context: Context) -> str:
    return f"p{context.key[:7]}"


def _none_known(run: Run) -> str:
    elsewhere = " One that another host started is known only there." * run.store.shared
    return f"This session has no background commands. A cancel stops and forgets them.{elsewhere}"
