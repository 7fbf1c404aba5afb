"""Running a parser in a process of its own, so that a file that crashes, hangs or bloats it costs only that call."""

import asyncio
import marshal
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple, cast

from swarm.config.extras import needs_extra
from swarm.core.errors import Refused
from swarm.core.text import excerpt
from swarm.tools.keeper import clean_environment
from swarm.tools.parsing import child

T = TypeVar("T")
Args = TypeVarTuple("Args")
SECONDS = 30.0
MEMORY = 1024 * 1024 * 1024
_AT_ONCE = max(2, min(os.cpu_count() or 1, 8))
_slots: dict[tuple[asyncio.AbstractEventLoop, str], asyncio.Semaphore] = {}


class Unparsable(Refused):
    """Its message is the reason alone, for the caller to put after the file's name."""


async def in_own_process(
    parser: Callable[[*Args], T], *arguments: *Args, seconds: float = SECONDS, memory: int = MEMORY, line: str = ""
) -> T:
    """Call a module's function, which imports its libraries itself. It takes and gives built-in types only.

    Whatever it raises becomes `Unparsable`, with the same text. Cancelling this stops it.
    A few run at once in each `line`, so slow ones hold up no other line.
    """
    async with _slots.setdefault((asyncio.get_running_loop(), line), asyncio.Semaphore(_AT_ONCE)):
        job = sys.path, parser.__module__, parser.__name__, arguments, seconds, memory
        status, answer = await _run(marshal.dumps(job))  # type: ignore[arg-type]
    if status == -signal.SIGALRM:
        raise Unparsable(f"reading it took more than {seconds:g} s")
    if status:
        raise Unparsable("it is damaged, or too large: its parser crashed")
    kind, value = marshal.loads(answer)
    match kind:
        case "memory":
            raise Unparsable(f"reading it takes more than {memory >> 20:,} MB of memory")
        case "missing":
            raise Unparsable(needs_extra(f"reading it ({value})", "files"))
        case "error":
            raise Unparsable(excerpt(value, 300).rstrip("."))
    return cast(T, value)


async def _run(job: bytes) -> tuple[int, bytes]:
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-I", child.__file__), stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=clean_environment()
    )
    try:
        answer, _ = await process.communicate(job)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        status = await process.wait()
    return status, answer
