"""The `ssh` back end. The keeper and the file operations run on the host, which needs nothing but Python."""

import asyncio
import base64
import json
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from swarm.config.extras import needs_extra
from swarm.core.errors import Unavailable
from swarm.core.task import new_id
from swarm.core.text import Json
from swarm.core.users import folder_of
from swarm.tools import keeper, spool, workspace
from swarm.tools.backends.base import Backend
from swarm.tools.confinement import Refusal
from swarm.tools.ssh.requests import REMOTE, ask, fetch

_GRACE_SECONDS = 30
_TRANSFER_SECONDS = 600


class Ssh(Backend):
    def lack(self) -> str | None:
        return None if find_spec("asyncssh") else needs_extra("The ssh back end", "ssh")

    @property
    def _root(self) -> str:
        place, folder = self.place, self.settings.folder or f"swarm/{self.place.name}"
        if not (place.user and place.agent.isolates_users):
            return folder
        return f"{PurePosixPath(folder)}.users/{folder_of(place.config.names_of(place.user)[0])}"

    async def put_file(self, path: str, data: bytes) -> None:
        await self._transfer({"path": path, "data": base64.b64encode(data).decode()})

    async def put_files(self, folder: str, files: list[tuple[str, bytes, int]]) -> str:
        encoded = [(name, base64.b64encode(data).decode(), mode) for name, data, mode in files]
        return str((await self._transfer({"path": folder, "files": encoded}))["folder"])

    async def get_file(self, path: str, most: int) -> bytes:
        return base64.b64decode((await self._transfer({"path": path, "most": most}))["data"])

    async def _transfer(self, request: Json) -> Json:
        self._require()
        bounds = {"root": self._root, "database": str(self.place.home.database), "configs": self.place.configs}
        async with asyncio.timeout(_TRANSFER_SECONDS), ask(self.settings, "transfer", request | bounds) as answer:
            if "refusal" in answer:
                raise Refusal(answer["refusal"])
            return answer

    async def _execute(self, folder: Path, command: list[str], seconds: float, detach: bool) -> spool.Spooled:
        place, token = self.place, new_id()
        folder.mkdir(parents=True, exist_ok=True)
        location = {"token": token, "settings": self.settings.model_dump(mode="json", exclude_unset=True)}
        keeper.publish(str(folder / REMOTE), json.dumps(location))
        job = {"root": self._root, "command": command, "env": place.env, "characters": place.characters}
        try:
            async with asyncio.timeout((0 if detach else seconds) + _GRACE_SECONDS + (self.settings.timeout or 0)):
                await fetch(
                    folder, self.settings, "start" if detach else "run", {"token": token, "seconds": seconds, **job}
                )
        except Unavailable:
            (folder / REMOTE).unlink()
            raise
        except (ConnectionError, TimeoutError):
            pass  # as after a crash: the host is asked what became of the command
        finally:
            if not detach:
                await spool.stop(folder)
        return spool.read(folder)

    async def _on_files(self, request: workspace.FileJob) -> workspace.Answer:
        async with (
            asyncio.timeout(request["timeout"] + _GRACE_SECONDS + (self.settings.timeout or 0)),
            ask(self.settings, "files", {**request, "root": self._root}) as answer,
        ):
            return workspace.Answer(text=answer["text"], failed=answer["failed"], saw=answer["saw"])
