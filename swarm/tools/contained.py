"""The user's own tools, which may hang or exit at the cost of that call alone."""

import asyncio
from concurrent import futures
from dataclasses import replace
from functools import partial
from typing import Any

from swarm.core.errors import ToolError
from swarm.tools.context import Context
from swarm.tools.registry import OutcomeUnknown, Tool
from swarm.tools.signature import Arguments


def contained(tool: Tool) -> Tool:
    return replace(tool, call=partial(_call, tool))


async def _call(tool: Tool, context: Context, arguments: Arguments) -> Any:
    seconds = context.run.agent.plugin_timeout
    try:
        async with asyncio.timeout(seconds) as limit:
            return await tool.call(context, arguments)
    except TimeoutError:
        if limit.expired():
            raise OutcomeUnknown(f"{tool.name} ran past plugin_timeout ({seconds:g} s).") from None
        raise
    except SystemExit as error:
        raise ToolError(f"the tool raised {error!r}") from None
    except (asyncio.CancelledError, futures.CancelledError):
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise OutcomeUnknown(f"Something that {tool.name} waited for was cancelled.") from None
