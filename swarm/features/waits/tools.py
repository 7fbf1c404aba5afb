"""The toolset `wait`."""

from dataclasses import replace

from swarm.features.waits.values import Sleep, WaitFor
from swarm.tools.registry import tool


@tool(effect="idempotent", toolset="wait", polls=True)
async def sleep(seconds: float | str | None = None, until: str | None = None) -> Sleep:
    """Pause this task, for a moment or for weeks, and then go on. Waiting costs nothing.

    Args:
        seconds: How long: a number, or text such as 90m or 3d.
        until: Instead of `seconds`: an ISO time, such as 2030-03-14T09:00.
    """
    return Sleep(None if until and not seconds else seconds, until or None)


@tool(effect="idempotent", toolset="wait", polls=True)
async def wait_for(name: str, timeout: float | str = "7d") -> WaitFor:
    """Pause this task until an outside system sends it a signal, and get the signal's data. One that came early counts.

    Args:
        name: The signal's name, exactly as your instructions or the task give it.
        timeout: When to give up: seconds, or text such as 90m or 3d.
    """
    return WaitFor(name, timeout)


TOOLS = [replace(each, gives_way=True) for each in (sleep, wait_for)]
