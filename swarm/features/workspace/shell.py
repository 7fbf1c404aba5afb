"""The `shell` tool."""

import os
from dataclasses import replace
from pathlib import Path

from swarm.agent.act import RunContext
from swarm.agent.run import Run
from swarm.core.errors import ToolError
from swarm.features.workspace import processes
from swarm.tools import backends, spool
from swarm.tools.context import Context
from swarm.tools.registry import OutcomeUnknown, Output, tool
from swarm.tools.signature import Arguments

_DESCRIPTION = (
    "Run a command with {shell} in the workspace, without input. Gives its output and exit status. Each call starts "
    "afresh, and when it ends all that it started is killed, even with & or nohup. It may take {seconds:g} s at most."
)


@tool(name="shell", toolset="shell")
async def _shell(context: RunContext, command: str, timeout: float | None = None, background: bool = False) -> Output:
    """Run a command with /bin/sh in the workspace. Gives its output and exit status.

    Args:
        timeout: Seconds after which it is stopped.
        background: Keep it running after this call, as for a server or a long job. `process` then manages it.
    """
    settings = context.run.agent.shell
    if background:
        return await processes.start(context, command, processes.time_limit(timeout, settings.background_timeout))
    seconds = processes.time_limit(timeout, settings.timeout)
    return _report(context, await backends.of(context.run).execute(_folder(context), command, seconds), seconds)


def tailor(run: Run) -> None:
    """Tell the model of this agent's shell and limits. A plug-in's `process` may have taken the place of ours."""
    if run.tools.get("shell") is not shell:
        return
    is_here = run.agent.backend.kind in ("local", "sandbox")
    program = Path(os.path.realpath("/bin/sh")).name if is_here else "sh"
    named = f"/bin/sh ({'bash in POSIX mode' if program == 'bash' else 'a POSIX shell, not bash'})"
    own = replace(shell, description=_DESCRIPTION.format(shell=named, seconds=run.agent.shell.timeout))
    if not run.agent.shell.max_background and processes.is_offered(run):
        run.withhold("process", "shell.max_background is 0")
    run.tools["shell"] = own if processes.is_offered(run) else own.hiding("background")


async def _recover(context: Context) -> Output:
    if started := await processes.recover(context):
        return started
    asked = shell.validate(context.run.conversation.turn[context.call_id].call.arguments).get("timeout")
    seconds = processes.time_limit(asked, context.run.agent.shell.timeout)
    if context.run.store.shared and not _folder(context).exists():  # another host started it, and has its spool
        return _report(context, spool.Spooled("", None, stopped=False), seconds)
    return _report(context, await spool.collect(_folder(context)), seconds)


def _folder(context: Context) -> Path:
    return context.run.home.spool / context.run_id / context.call_id


def _report(context: Context, spooled: spool.Spooled, seconds: float) -> Output:
    if spooled.exit_status is None:
        limit = f"{'its timeout' if seconds < context.run.agent.shell.timeout else 'shell.timeout'} ({seconds:g} s)"
        why = f"ran past {limit}" if spooled.timed_out else "was interrupted"
        fate = "was stopped" if spooled.stopped else f"could not be reached; it may run on until {limit}"
        raise OutcomeUnknown(f"The command {why} and {fate}. Its output so far:\n{spooled.output}")
    output = spooled.output.rstrip().lstrip("\n")
    text = f"{output}\n{processes.STRAYS_KILLED * spooled.strays}[exit status {spooled.exit_status}]".lstrip("\n")
    if spooled.exit_status:
        raise ToolError(text)
    return Output(text, {"output": output})


def _validate(text: str) -> Arguments:
    """A person who is asked to approve a command is not shown options that it does not use."""
    return {name: value for name, value in _shell.validate(text).items() if value or name == "command"}


shell = replace(_shell, validate=_validate, recover=_recover)
