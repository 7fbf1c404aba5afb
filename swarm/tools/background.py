"""Commands that outlive their calls. Each is a folder in its session's spool, so a restart forgets none."""

import hashlib
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import orjson

from swarm.config.home import Home
from swarm.core.task import FINAL
from swarm.store.base import Store, Tx
from swarm.tools import keeper
from swarm.tools.ssh.requests import is_remote

_ABOUT = "background"
_LATEST_RUN = "latest-run"
_SESSION = ".session-"  # no run's id starts with a dot
_REMEMBERED_SECONDS = 86400


@dataclass(frozen=True, slots=True)
class Command:
    folder: Path
    line: str
    started: float
    seconds: float  # its time limit

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def may_run(self) -> bool:
        """Only its host can say more of a command on `ssh`."""
        return is_remote(self.folder) or keeper.is_running(str(self.folder))

    def save(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        keeper.publish(f"{self.folder}/{_ABOUT}", orjson.dumps(asdict(self) | {"folder": None}).decode())
        return self


def spool_of(home: Home, agent: str, session: str, lasting: bool) -> Path:
    """A session of one run shares that run's spool, which is discarded when it ends."""
    if not lasting:
        return home.spool / session
    return home.spool / (_SESSION + hashlib.sha256(f"{agent} {session}".encode()).hexdigest()[:24])


def commands_in(top: Path) -> list[Command]:
    """The oldest first."""
    found = []
    with suppress(OSError):  # there is no spool, or it is being discarded
        for folder in top.iterdir():
            if text := keeper.read(f"{folder}/{_ABOUT}"):
                with suppress(ValueError):  # a power cut may leave anything
                    found.append(Command(**orjson.loads(text) | {"folder": folder}))
    return sorted(found, key=lambda command: command.started)


def is_command(folder: Path) -> bool:
    return (folder / _ABOUT).exists()


def is_of_session(top: Path) -> bool:
    return top.name.startswith(_SESSION)


def latest_run(top: Path) -> str:
    return keeper.read(f"{top}/{_LATEST_RUN}") if is_of_session(top) else top.name


def hand_to(top: Path, run: str) -> None:
    """From now on, cancelling this run stops the session's commands."""
    if is_of_session(top) and latest_run(top) != run:
        top.mkdir(parents=True, exist_ok=True)
        keeper.publish(f"{top}/{_LATEST_RUN}", run)


async def is_abandoned(top: Path, store: Store) -> bool:
    """Whether a session's latest run was cancelled or removed, or all its commands ended long ago."""
    if not (run := latest_run(top)):
        return False
    if (status := await store.read(_status, run)) in (None, "cancelled"):
        return True
    is_idle = status in FINAL
    return is_idle and all(time.time() > each.started + each.seconds + _REMEMBERED_SECONDS for each in commands_in(top))


async def _status(tx: Tx, run: str) -> str | None:
    status: str | None = await tx.value("SELECT status FROM runs WHERE id = ?", run)
    return status
