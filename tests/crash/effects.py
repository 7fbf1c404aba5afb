"""Tools with effects that can be counted."""

import asyncio
import os
import signal

from swarm import Context, tool


def _append(context, file, line):
    with (context.workspace / file).open("a") as ledger:
        ledger.write(f"{line}\n")


@tool
async def pay(context: Context, name: str) -> str:
    """An effect that must not be repeated."""
    _append(context, "ledger", name)
    await asyncio.sleep(0.005)
    return f"paid {name}"


@tool(effect="idempotent")
async def book(context: Context, name: str) -> str:
    """An effect that an outside service would take once for each key."""
    _append(context, "keys", f"{name} {context.key}")
    return f"booked {name}"


@tool(effect="read_only")
async def explode() -> str:
    """Takes the daemon down."""
    os.kill(os.getpid(), signal.SIGKILL)
    return "unreachable"
