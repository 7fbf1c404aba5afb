"""The one subprocess runner. A command's outcome lies on disk, where it outlasts a crash of the daemon."""

import asyncio
import fcntl
import os
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from swarm.config.home import Home
from swarm.store import results
from swarm.store.base import Store

_KEEPER = str(Path(__file__).with_name("keeper.py"))
_PASSED_ON = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR")
_STOP_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Spooled:
    output: str
    exit_status: int | None  # `None` if the command did not end by itself
    timed_out: bool = False


async def execute(folder: Path, command: Sequence[str], cwd: Path, seconds: float, output_bytes: int) -> Spooled:
    """Run a command with a clean environment, spooling into `folder`. Cancelling this stops the command."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # The keeper inherits this lock, so whether it lives is known without trusting a process id.
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            keeper = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _KEEPER, str(folder), str(seconds), str(output_bytes), *command),
                cwd=cwd,
                env={name: os.environ[name] for name in _PASSED_ON if name in os.environ},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        await keeper.wait()
    except asyncio.CancelledError:
        await _stop(folder)
        raise
    return _read(folder)


async def collect(folder: Path) -> Spooled:
    """Stop what is left of a command, and give its outcome as far as it is known."""
    await _stop(folder)
    return _read(folder)


async def discard(home: Home, run: str) -> None:
    """Stop and remove whatever a run has left in the spool."""
    if (top := home.spool / run).exists():
        for folder in list(top.glob("*")):
            await _stop(folder)
        shutil.rmtree(top, ignore_errors=True)


async def tidy(home: Home, store: Store) -> None:
    """Discard the spools of runs that ended without a worker to clear up after them."""
    for folder in list(home.spool.glob("*")):
        if await store.read(results.is_over, folder.name):
            await discard(home, folder.name)


async def _stop(folder: Path) -> None:
    deadline = asyncio.get_running_loop().time() + _STOP_SECONDS
    while _kept(folder) and asyncio.get_running_loop().time() < deadline:
        with suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int((folder / "pid").read_text()), signal.SIGTERM)
        await asyncio.sleep(0.01)


def _kept(folder: Path) -> bool:
    try:
        with (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _read(folder: Path) -> Spooled:
    output = status = ""
    with suppress(FileNotFoundError):
        output = (folder / "output").read_bytes().decode(errors="replace")
        status = (folder / "status").read_text()
    return Spooled(output, int(status) if status.lstrip("-").isdigit() else None, status == "timeout")
