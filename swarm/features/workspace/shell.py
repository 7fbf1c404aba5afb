"""The `shell` tool."""

from dataclasses import replace
from pathlib import Path

from swarm.core.errors import ToolError
from swarm.tools import backends, spool
from swarm.tools.context import Context
from swarm.tools.registry import OutcomeUnknown, Output, tool


async def _shell(context: Context, command: str) -> Output:
    """Run a shell command in the workspace. Gives its output and exit status."""
    spooled = await backends.of(context.run).execute(_folder(context), command, context.run.agent.shell.timeout)
    return _report(context, spooled)


async def _recover(context: Context) -> Output:
    if context.run.store.shared and not _folder(context).exists():  # another host started it, and has its spool
        return _report(context, spool.Spooled("", None, stopped=False))
    return _report(context, await spool.collect(_folder(context)))


def _folder(context: Context) -> Path:
    return context.run.home.spool / context.run_id / context.call_id


def _report(context: Context, spooled: spool.Spooled) -> Output:
    if spooled.exit_status is None:
        limit = f"shell.timeout ({context.run.agent.shell.timeout:g} s)"
        why = f"ran past {limit}" if spooled.timed_out else "was interrupted"
        fate = "was stopped" if spooled.stopped else f"could not be reached; it may run on until {limit}"
        raise OutcomeUnknown(f"The command {why} and {fate}. Its output so far:\n{spooled.output}")
    output = spooled.output.rstrip().lstrip("\n")
    text = f"{output}\n[exit status {spooled.exit_status}]".lstrip("\n")
    if spooled.exit_status:
        raise ToolError(text)
    return Output(text, {"output": output})


shell = replace(tool(name="shell")(_shell), recover=_recover)
