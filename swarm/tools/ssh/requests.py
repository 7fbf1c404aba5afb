"""Sending a request to `remote`, which is sent to the host along with it."""

import asyncio
import json
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

from swarm.config import backends
from swarm.core.errors import Unavailable
from swarm.core.text import Json
from swarm.tools import keeper
from swarm.tools.ssh import connections

if TYPE_CHECKING:
    from asyncssh import SSHReader

REMOTE = "remote"  # a file that says on which SSH host the folder's command may still be running
_MODULES = (  # each after those that it imports
    "store.locks",
    *(f"tools.{name}" for name in ("keeper", "confinement", "transfer", "text_files", "edits", "globs", "search")),
    "tools.workspace",
    "tools.ssh.remote",
)
_LOADER = (  # on one line, for any login shell
    "import json,sys;"
    "[exec(s,vars(sys.modules.setdefault(n,type(sys)(n)))) for n,s in json.loads(sys.stdin.buffer.readline())];"
    'sys.modules["swarm.tools.ssh.remote"].main()'
)
_ANSWER = b"swarm:"
_STOP_SECONDS = 5
_LOOK_SECONDS = 20


def is_remote(folder: Path) -> bool:
    """Whether the folder's command may still be running on an SSH host."""
    return (folder / REMOTE).exists()


async def stop(folder: Path) -> None:
    """Stop a command on its host, and bring its outcome into `folder`."""
    try:
        await _ask_about(folder, "stop", _STOP_SECONDS)
    except Unavailable:
        if is_remote(folder):
            keeper.publish(f"{folder}/status", "unreachable")


async def look(folder: Path) -> None:
    """Bring a command's output so far into `folder`, and its outcome if it has ended."""
    await _ask_about(folder, "look", _LOOK_SECONDS)


async def _ask_about(folder: Path, verb: str, seconds: float) -> None:
    if not (text := keeper.read(str(folder / REMOTE))):
        return  # another process has just fetched its outcome
    location = json.loads(text)
    settings = backends.Backend.model_validate(location["settings"])
    try:
        async with asyncio.timeout(settings.timeout or seconds):
            await fetch(folder, settings, verb, {"token": location["token"]})
    except (OSError, ImportError) as error:
        raise Unavailable(f"The ssh back end is unavailable: {str(error) or 'the host does not answer.'}") from None


async def fetch(folder: Path, settings: backends.Backend, verb: str, request: Json) -> None:
    async with ask(settings, verb, request) as answer:
        if not is_remote(folder):
            return  # another request has brought the outcome, which the host then forgot
        keeper.publish(f"{folder}/output", answer["output"])
        if answer["status"]:
            keeper.publish(f"{folder}/status", answer["status"])
        (folder / (REMOTE if answer["status"] else "status")).unlink(missing_ok=True)


@asynccontextmanager
async def ask(settings: backends.Backend, verb: str, request: Json) -> AsyncIterator[Json]:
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
    top = Path(keeper.__file__).parents[1]
    sources = [(f"swarm.{name}", (top / f"{name.replace('.', '/')}.py").read_text()) for name in _MODULES]
    return json.dumps(sources).encode() + b"\n"
