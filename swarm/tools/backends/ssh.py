"""The `ssh` back end. The keeper and the file operations run on the host, which needs nothing but Python."""

import asyncio
import json
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from swarm.config import backends
from swarm.core.errors import Unavailable
from swarm.core.task import new_id
from swarm.tools import keeper, spool, workspace
from swarm.tools.backends import connections
from swarm.tools.backends.base import Backend

if TYPE_CHECKING:
    from asyncssh import SSHReader

_MODULES = ("keeper", "confinement", "workspace", "backends.remote")
_LOADER = (  # on one line, for any login shell
    "import json,sys;"
    "[exec(s,vars(sys.modules.setdefault(n,type(sys)(n)))) for n,s in json.loads(sys.stdin.buffer.readline())];"
    'sys.modules["swarm.tools.backends.remote"].main()'
)
_ANSWER = b"swarm:"
_GRACE_SECONDS = 30
_STOP_SECONDS = 5


class Ssh(Backend):
    def lack(self) -> str | None:
        return None if find_spec("asyncssh") else "asyncssh is missing. Install swarm-daemon[ssh]."

    @property
    def _root(self) -> str:
        return self.settings.folder or f"swarm/{self.place.name}"

    async def _execute(self, folder: Path, command: list[str], seconds: float) -> spool.Spooled:
        place, token = self.place, new_id()
        folder.mkdir(parents=True, exist_ok=True)
        whereabouts = {"token": token, "settings": self.settings.model_dump(mode="json", exclude_unset=True)}
        keeper.publish(str(folder / spool.REMOTE), json.dumps(whereabouts))
        job = {"root": self._root, "command": command, "env": place.env, "characters": place.characters}
        try:
            async with asyncio.timeout(seconds + _GRACE_SECONDS + (self.settings.timeout or 0)):
                await _fetch(folder, self.settings, "run", {"token": token, "seconds": seconds, **job})
        except Unavailable:
            (folder / spool.REMOTE).unlink()
            raise
        except (ConnectionError, TimeoutError):
            pass  # as after a crash: the host is asked what became of the command
        finally:
            await spool.stop(folder)
        return spool.read(folder)

    async def _on_files(self, request: workspace.Request) -> workspace.Answer:
        async with (
            asyncio.timeout(request["timeout"] + _GRACE_SECONDS + (self.settings.timeout or 0)),
            _ask(self.settings, "files", {**request, "root": self._root}) as answer,
        ):
            return workspace.Answer(text=answer["text"], failed=answer["failed"], saw=answer["saw"])


async def stop(folder: Path) -> None:
    """Stop a command on its host, and bring its outcome into `folder`."""
    if not (text := keeper.read(str(folder / spool.REMOTE))):
        return  # another process has just done it
    whereabouts = json.loads(text)
    settings = backends.Backend.model_validate(whereabouts["settings"])
    try:
        async with asyncio.timeout(settings.timeout or _STOP_SECONDS):
            await _fetch(folder, settings, "stop", {"token": whereabouts["token"]})
    except (Unavailable, OSError, ImportError):
        if folder.exists():
            keeper.publish(f"{folder}/status", "unreachable")


async def _fetch(folder: Path, settings: backends.Backend, verb: str, request: dict[str, Any]) -> None:
    async with _ask(settings, verb, request) as answer:
        for name in ("output", "status"):
            keeper.publish(f"{folder}/{name}", answer[name])
        (folder / spool.REMOTE).unlink(missing_ok=True)


@asynccontextmanager
async def _ask(settings: backends.Backend, verb: str, request: dict[str, Any]) -> AsyncIterator[dict[str, Any]]:
    """Gives the host's answer, and acknowledges it on leaving. `Unavailable` means that nothing was done."""
    import asyncssh

    async with connections.process(settings, shlex.join([settings.python, "-I", "-S", "-c", _LOADER])) as process:
        with suppress(OSError):  # if it has ended already, its exit status says why
            process.stdin.write(_sources() + json.dumps([verb, request]).encode() + b"\n")
        try:
            answer = await _read_answer(process.stdout)
            ended = None if answer else await process.wait()
        except (asyncssh.Error, OSError) as error:
            raise ConnectionError(f"The connection to {settings.host} was lost: {error}.") from None
        if ended:
            said = cast(bytes, ended.stderr or b"").decode(errors="replace").strip().rpartition("\n")[2][:500]
            if ended.exit_status in (1, 126, 127):
                hint = "Check backend.python and backend.folder."
                raise Unavailable(f"The ssh back end is unavailable: {settings.host} said {said!r}. {hint}")
            raise ConnectionError(f"The connection to {settings.host} was lost. {said}")
        yield json.loads(answer)
        with suppress(OSError):
            process.stdin.write(b"stored\n")


async def _read_answer(stream: "SSHReader[bytes]") -> bytes:
    """The marked line, or nothing if the stream ends without one. A long line comes in several pieces."""
    line = bytearray()
    while piece := await stream.readline():
        line += piece
        if line.endswith(b"\n"):
            if line.startswith(_ANSWER):
                return bytes(line[len(_ANSWER) :])
            line.clear()
    return b""


@cache
def _sources() -> bytes:
    top = Path(keeper.__file__).parent
    sources = [(f"swarm.tools.{name}", (top / f"{name.replace('.', '/')}.py").read_text()) for name in _MODULES]
    return json.dumps(sources).encode() + b"\n"
