"""The `shell` tool."""

from dataclasses import replace
from pathlib import Path

from swarm.core.errors import ToolError
from swarm.tools import spool
from swarm.tools.context import Context
from swarm.tools.registry import OutcomeUnknown, tool

_ROOM_FOR_MARKS = 300


async def _shell(context: Context, command: str) -> str:
    """Run a shell command in the workspace. Gives its output and exit status."""
    limit = max(context.run.config.limits.tool_output_chars - _ROOM_FOR_MARKS, 2)
    seconds = context.run.agent.shell.timeout
    spooled = await spool.execute(_folder(context), ["/bin/sh", "-c", command], context.workspace, seconds, limit)
    return _report(context, spooled)


async def _recover(context: Context) -> str:
    return _report(context, await spool.collect(_folder(context)))


def _folder(context: Context) -> Path:
    return context.run.home.spool / context.run_id / context.call_id


def _report(context: Context, spooled: spool.Spooled) -> str:
    if spooled.exit_status is None:
        why = (
            f"ran past shell.timeout ({context.run.agent.shell.timeout:g} s)"
            if spooled.timed_out
            else "was interrupted"
        )
        raise OutcomeUnknown(f"The command {why} and was stopped. Its output so far:\n{spooled.output}")
    text = f"{spooled.output.rstrip()}\n[exit status {spooled.exit_status}]".lstrip("\n")
    if spooled.exit_status:
        raise ToolError(text)
    return text


shell = replace(tool(name="shell")(_shell), recover=_recover)
