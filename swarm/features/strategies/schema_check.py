"""Checking an answer against a schema, which a pattern or a reference can make take for ever."""

import asyncio
import json
import os
import random
import sys

from swarm.agent.run import Run, Stop
from swarm.core import schema
from swarm.core.errors import Refused
from swarm.core.threads import in_own_thread
from swarm.core.waits import Wait
from swarm.store.steps import Park

_QUICK_SECONDS = 0.25  # of CPU, which any check may take at once
_slow: set[tuple[str, str | None]] = set()  # the agents and users that have a longer one under way


async def mismatch(run: Run, wanted: schema.Schema, output: str) -> str | None:
    """One user's slow checks go one at a time, and wait without a slot."""
    if flaw := schema.flaw_in(wanted):
        raise Refused(f"The output schema {flaw}.")
    if not schema.may_be_slow(wanted):
        return await in_own_thread(schema.mismatch, wanted, output)
    line, seconds = (run.lease.agent, run.lease.user), run.agent.verify.schema_seconds
    if line not in _slow and (found := await _within(min(seconds, _QUICK_SECONDS), wanted, output)) is not None:
        return found
    if line in _slow:
        raise Stop(Park(Wait.SCHEMA, seconds * random.uniform(0.5, 1.5)))
    _slow.add(line)
    try:
        found = await _within(seconds, wanted, output)
    finally:
        _slow.discard(line)
    if found is None:
        raise Refused(f"Checking the output took over verify.schema_seconds ({seconds:g}). Simplify the schema.")
    return found


async def _within(seconds: float, wanted: schema.Schema, output: str) -> str | None:
    """The mismatch, which is empty if there is none. `None` if finding out takes longer."""
    pipe, env = asyncio.subprocess.PIPE, {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = sys.executable, "-P", schema.__file__, str(seconds)
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL, env=env
    )
    try:
        said, _ = await process.communicate(json.dumps([wanted, output]).encode())
    finally:
        if process.returncode is None:
            process.kill()
    return None if process.returncode else str(json.loads(said) or "")
