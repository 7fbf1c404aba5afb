"""What all back ends share, and the `local` one."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swarm.config.agents import Agent
from swarm.config.home import Home
from swarm.config.root import Config
from swarm.core.errors import Refused, TooLarge, Unavailable
from swarm.core.threads import in_own_thread
from swarm.tools import background, spool, transfer, workspace
from swarm.tools.confinement import Confinement
from swarm.tools.parsing.process import MEMORY, Unparsable, in_own_process

_ROOM_FOR_MARKS = 400
_SPARE_SECONDS = 10
_LONGEST_COMMAND = 128 * 1024 - 1  # Linux takes no longer argument


@dataclass(frozen=True, slots=True)
class Place:
    """On whose behalf a back end works."""

    config: Config
    home: Home
    name: str  # the agent's
    run: str = ""
    session: str = ""
    lasting: bool = False  # later runs may follow in the session
    user: str | None = None

    @property
    def agent(self) -> Agent:
        return self.config.agents[self.name]

    @property
    def workspace(self) -> Path:
        return self.config.workspace_of(self.home, self.name, self.user)

    @property
    def configs(self) -> list[str]:
        """The file in use with its `.env`, and the one that the next command in this folder would find."""
        document, here = self.config.document, os.getcwd()  # noqa: PTH109
        paths = (document.path, document.env_file, "agents.yaml")
        return sorted({os.path.join(here, path) for path in paths if path})  # noqa: PTH118

    @property
    def env(self) -> dict[str, str]:
        shell = self.agent.shell
        return shell.env | {name: value.get_secret_value() for name, value in shell.secrets.items()}

    @property
    def characters(self) -> int:
        return max(self.config.limits.kept_output_chars - _ROOM_FOR_MARKS, self.config.limits.kept_output_chars // 2)

    @property
    def spool(self) -> Path:
        """Where the session's background commands are."""
        return background.spool_of(self.home, self.name, self.session, self.lasting)

    def in_background(self, but: Path) -> list[Path]:
        """The folders of the session's background commands that may be running."""
        return [each.folder for each in background.commands_in(self.spool) if each.folder != but and each.may_run]

    def confinement(self) -> Confinement:
        return Confinement(str(self.workspace), str(self.home.database), self.configs)


class Backend(ABC):
    def __init__(self, place: Place) -> None:
        self.place = place
        self.settings = place.agent.backend

    def lack(self) -> str | None:
        """What this machine lacks for the back end, as far as that shows without trying it."""
        return None

    async def execute(self, folder: Path, command: str, seconds: float, detach: bool = False) -> spool.Spooled:
        """Run a shell command. `spool.collect(folder)` gives its outcome after a crash or a cancel.

        With `detach`, it goes on in the background, and `spool.look(folder)` tells how it does.
        """
        self._require()
        if "\0" in command:
            raise Refused("A command cannot hold a NUL character.")
        if (size := len(command.encode())) > _LONGEST_COMMAND:
            raise TooLarge(f"The command has {size:,} bytes; the system takes {_LONGEST_COMMAND:,}. Use a script file.")
        return await self._execute(folder, ["/bin/sh", "-c", command], seconds, detach)

    async def on_files(self, operation: str, arguments: Sequence[Any], seen: dict[str, str]) -> workspace.Answer:
        self._require()
        place, limits = self.place, self.place.agent.files
        request = workspace.FileJob(
            operation=operation,
            arguments=list(arguments),
            seen=seen,
            root=str(place.workspace),
            database=str(place.home.database),
            configs=place.configs,
            max_bytes=limits.max_bytes,
            max_hits=limits.max_hits,
            timeout=limits.timeout,
        )
        return await self._on_files(request)

    async def put_file(self, path: str, data: bytes) -> None:
        """Create a file in the workspace, unless it is there. This and `get_file` raise `Refusal`."""
        await in_own_thread(lambda: transfer.put(self.place.confinement(), path, data))

    async def put_files(self, folder: str, files: list[tuple[str, bytes, int]]) -> str:
        """Create files in a folder, each from its name, data and mode. Gives the folder's path as commands see it."""
        return await in_own_thread(lambda: transfer.put_all(self.place.confinement(), folder, files))

    async def get_file(self, path: str, most: int) -> bytes:
        """The first `most` bytes of a file in the workspace."""
        return await in_own_thread(lambda: transfer.get(self.place.confinement(), path, most))

    def unavailable(self, why: str) -> Unavailable:
        return Unavailable(f"The {self.settings.kind} back end of {self.place.name} is unavailable: {why}")

    def _require(self) -> None:
        if lack := self.lack():
            raise self.unavailable(lack)

    @abstractmethod
    async def _execute(self, folder: Path, command: list[str], seconds: float, detach: bool) -> spool.Spooled: ...

    async def _on_files(self, request: workspace.FileJob) -> workspace.Answer:
        if request["operation"] != "search":
            return await in_own_thread(workspace.perform, request)
        # A regular expression can hold Python's lock for ever, and reading many files would starve the event loop.
        seconds, memory = request["timeout"] + _SPARE_SECONDS, MEMORY + 16 * request["max_bytes"]
        try:
            line = f"searches of {self.place.name}"
            return await in_own_process(workspace.perform, request, seconds=seconds, memory=memory, line=line)
        except Unparsable as error:
            raise Refused(f"The search failed: {error}.") from None


class Local(Backend):
    async def _execute(self, folder: Path, command: list[str], seconds: float, detach: bool) -> spool.Spooled:
        place = self.place
        place.workspace.mkdir(parents=True, exist_ok=True)
        return await spool.execute(folder, command, place.workspace, seconds, place.characters, place.env, detach)
