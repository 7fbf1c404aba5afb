"""The one subprocess runner. A command's outcome lies on disk, where it outlasts a crash of the daemon."""

import asyncio
import fcntl
import shutil
import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from swarm.config.home import Home
from swarm.core.task import new_id
from swarm.store import results
from swarm.store.base import Store
from swarm.tools import background, keeper
from swarm.tools.ssh import requests

_STOP_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Spooled:
    output: str
    exit_status: int | None  # `None` if the command did not end by itself
    timed_out: bool = False
    stopped: bool = True  # false if it could not be reached to make sure that nothing of it runs
    running: bool = False
    strays: bool = False  # it left processes behind, which were killed


async def execute(
    folder: Path,
    command: Sequence[str],
    cwd: Path,
    seconds: float,
    characters: int,
    env: Mapping[str, str] = {},
    detach: bool = False,
) -> Spooled:
    """Run a command with a clean environment plus `env`, spooling into `folder`. Cancelling this stops the command.

    With `detach`, this returns once the command is under way.
    """
    folder.mkdir(parents=True, exist_ok=True)
    mode = "detach" if detach else "wait"
    keep = [sys.executable, "-I", "-S", keeper.__file__, mode, str(folder), str(seconds), str(characters)]
    try:
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            process = await asyncio.create_subprocess_exec(
                *keep,
                *command,
                cwd=cwd,
                env=keeper.clean_environment() | dict(env),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=asyncio.subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        await process.wait()
    except BaseException:
        await stop(folder)
        raise
    if not detach:
        await stop(folder)
    return read(folder)


async def look(folder: Path) -> Spooled:
    """A command as it is now. Raises `Unavailable` if its host is."""
    if requests.is_remote(folder):
        await requests.look(folder)
    elif (folder / "pid").exists() and not keeper.is_kept(str(folder)):
        await stop(folder)  # its keeper may have been killed
    return read(folder)


async def collect(folder: Path) -> Spooled:
    """Stop what is left of a command, and give its outcome as far as it is known."""
    if not (folder / "status").exists() or requests.is_remote(folder):
        await stop(folder)
    return read(folder)


async def stop(folder: Path) -> None:
    """Stop a command on whichever back end it was started, whatever the configuration says by now."""
    if requests.is_remote(folder):
        await requests.stop(folder)
        return
    deadline = time.monotonic() + _STOP_SECONDS
    while not (folder / "status").exists() and keeper.ask_to_stop(str(folder)):
        if time.monotonic() > deadline:
            return
        await asyncio.sleep(0.01)
    if folder.exists() and not (folder / "status").exists():
        with suppress(OSError):  # the disk is full, or another process has discarded the folder
            await asyncio.to_thread(keeper.clear_up, str(folder))


def read(folder: Path) -> Spooled:
    is_kept = requests.is_remote(folder) or keeper.is_kept(str(folder))  # first, as it may end meanwhile
    status, output = keeper.read(f"{folder}/status"), keeper.output_of(str(folder))
    return Spooled(
        output.replace(keeper.STRAYS, ""),
        int(status) if status.isdigit() else None,
        timed_out=status == "timeout",
        stopped=status != "unreachable" and (status != "" or not folder.exists()),
        running=is_kept and not status,
        strays=keeper.STRAYS in output,
    )


@asynccontextmanager
async def scratch(home: Home) -> AsyncIterator[Path]:
    """A folder for a command that belongs to no run. After a crash, `tidy` stops that command."""
    name = f".{new_id()}"
    (top := home.spool / name).mkdir(parents=True)
    with (top / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield top / "command"
        finally:
            await discard(home, name)


async def discard(home: Home, run: str) -> None:
    """Stop and remove whatever a run has left in the spool."""
    if (top := home.spool / run).exists():
        await asyncio.gather(*(stop(folder) for folder in top.glob("*") if folder.is_dir()))
        shutil.rmtree(top, ignore_errors=True)


async def wind_down(home: Home, seconds: float) -> None:
    """End the commands in this process's control group, before systemd kills their keepers.

    One that a call waits for gets `seconds` to end by itself. A keeper that is killed would record no outcome, and
    would leave its container running.
    """
    group = keeper.read("/proc/self/cgroup")
    running = [folder for folder in home.spool.glob("*/*") if keeper.is_running(str(folder))]
    ours = [folder for folder in running if _control_group(folder) == group]
    awaited = [folder for folder in ours if not background.is_command(folder)]
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and any(keeper.is_running(str(folder)) for folder in awaited):
        await asyncio.sleep(0.1)
    await asyncio.gather(*map(stop, ours))


def _control_group(folder: Path) -> str:
    """That of a command's keeper. A `swarm run` with no daemon shares the spool, and has another."""
    pid = keeper.read(f"{folder}/pid")
    return keeper.read(f"/proc/{pid}/cgroup")


async def tidy(home: Home, store: Store) -> None:
    """Discard the spools of runs that ended without a worker to clear up after them, and of abandoned sessions."""

    async def is_over(top: Path) -> bool:
        if background.is_of_session(top):
            return await background.is_abandoned(top, store)
        return await store.read(results.is_over, top.name)

    over = [top for top in list(home.spool.glob("*")) if await is_over(top)]
    await asyncio.gather(*(discard(home, top.name) for top in over if not keeper.is_kept(str(top))))
