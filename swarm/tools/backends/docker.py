"""The `docker` back end, for podman too: a container for each session, which runs only while a command does.

Stopping the container after each command is the one sure way to leave nothing running in it. Its files stay.
While it has a background command it cannot be stopped, so each command's processes are killed by their mark instead.
"""

import asyncio
import csv
import hashlib
import io
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson

from swarm.config.home import Home
from swarm.core.task import new_id
from swarm.store import results
from swarm.store.base import Store
from swarm.store.locks import try_lock
from swarm.tools import background, keeper, spool
from swarm.tools.backends import mounts, scripts
from swarm.tools.backends.base import Backend

log = logging.getLogger(__name__)

_DOCKER_VARIABLES = ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_API_VERSION")
_TLS_VARIABLES = ("DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY")
_PODMAN_VARIABLES = ("CONTAINER_HOST", "CONTAINER_CONNECTION", "CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF")
_ROOTLESS_VARIABLES = ("XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "DBUS_SESSION_BUS_ADDRESS")
_CLIENT_VARIABLES = _DOCKER_VARIABLES + _TLS_VARIABLES + _PODMAN_VARIABLES + _ROOTLESS_VARIABLES
_START_SECONDS = 600
_REMOVE_SECONDS = 15
_KILL_INSIDE = '"$0" exec "$1" /bin/sh -c "$2" "$3" || "$0" kill "$1"'


def records(home: Home) -> Path:
    """A file for each container, written before it is made and locked while it is in use."""
    return home.path / "containers"


class Docker(Backend):
    def lack(self) -> str | None:
        engine = self.settings.engine
        return None if shutil.which(engine) else f"there is no program `{engine}`. Install it, or set backend.engine."

    async def _execute(self, folder: Path, command: list[str], seconds: float, detach: bool) -> spool.Spooled:
        place, options = self.place, self._options()
        identity = (str(place.home.path), place.name, place.session, self.settings.engine, options)
        name = f"swarm-{place.name}-{hashlib.sha256(orjson.dumps(identity)).hexdigest()[:20]}"
        engine = shutil.which(self.settings.engine) or self.settings.engine
        for path in (folder, records(place.home)):
            path.mkdir(parents=True, exist_ok=True)
        while True:
            with _locked(records(place.home) / name) as record:
                if record:
                    self._remember(record, engine)
                    try:
                        return await self._use(folder, engine, name, options, command, seconds, detach)
                    finally:
                        if not detach:
                            await spool.stop(folder)
                        os.utime(record.fileno())
            await asyncio.sleep(0.05)

    def _remember(self, record: io.FileIO, engine: str) -> None:
        keep = self.settings.keep if self.place.lasting else 0
        record.truncate(0)
        record.write(
            orjson.dumps({"engine": engine, "run": self.place.run, "keep": keep, "spool": self.place.spool.name})
        )

    async def _use(
        self, folder: Path, engine: str, name: str, options: list[str], command: list[str], seconds: float, detach: bool
    ) -> spool.Spooled:
        place, limit = self.place, self.settings.timeout or _START_SECONDS
        mark, afterwards = new_id(), [engine, "kill", name]
        if detach or place.in_background(folder):
            afterwards = ["/bin/sh", "-c", _KILL_INSIDE, engine, name, scripts.KILL_MARKED, mark]
        keeper.publish(f"{folder}/afterwards", "\0".join(afterwards))
        if (await _run_engine(place.home, [engine, "start", name], limit)).exit_status != 0:
            for words in (["create", "--name", name, *options], ["start", name]):
                if (answer := await _run_engine(place.home, [engine, *words], limit)).exit_status != 0:
                    why = f"took longer than backend.timeout ({limit:g} s)" if answer.timed_out else "failed"
                    raise self.unavailable(f"`{self.settings.engine} {words[0]}` {why}: {answer.output.strip()}")
        # A bare name keeps the value out of `ps`. But a variable that the client itself reads must not reach it.
        own = {"PATH", "HOME", *_CLIENT_VARIABLES}
        passed = [f"--env={key}={value}" if key in own else f"--env={key}" for key, value in place.env.items()]
        env = {key: value for key, value in place.env.items() if key not in own} | _client_env()
        words = [engine, "exec", *passed, f"--env={keeper.MARK}={mark}", name, *scripts.reporting_strays(command)]
        return await spool.execute(folder, words, place.workspace, seconds, place.characters, env, detach)

    def _options(self) -> list[str]:
        """All that follows `create --name NAME`."""
        settings, bounds = self.settings, self.place.confinement()
        rootless_podman = "podman" in Path(settings.engine).name and os.getuid() != 0
        network = [] if settings.network else ["--network=none"]
        mounted = [_mount(path, access) for path, access in mounts.plan(bounds, settings.readable)]
        return [
            "--label=swarm=1",
            "--cap-drop=ALL",
            "--security-opt=no-new-privileges",
            "--oom-score-adj=1000",
            f"--memory={settings.memory}",
            f"--memory-swap={settings.memory}",
            f"--cpus={settings.cpus:g}",
            f"--pids-limit={settings.processes}",
            *network,
            "--userns=keep-id" if rootless_podman else f"--user={os.getuid()}:{os.getgid()}",
            *mounted,
            f"--workdir={bounds.root}",
            f"--env=HOME={bounds.root}",
            "--entrypoint=/bin/sh",
            settings.image,
            "-c",
            "while :; do sleep 3600; done",
        ]


async def remove_unused(home: Home, store: Store) -> None:
    """Remove each container whose last run is over and whose time is up, whichever process made it."""
    for path in list(records(home).glob("*")):
        with _locked(path) as record:
            if not record:
                continue
            if text := keeper.read(str(path)):
                saved = orjson.loads(text)
                if time.time() < path.stat().st_mtime + saved["keep"]:
                    continue
                if not await store.read(results.is_over, saved["run"]):
                    continue
                commands = background.commands_in(home.spool / saved["spool"]) if "spool" in saved else []
                if any(each.may_run for each in commands):
                    continue
                answer = await _run_engine(
                    home, [saved["engine"], "rm", "--force", "--volumes", path.name], _REMOVE_SECONDS
                )
                if answer.exit_status not in (0, 127) and "no such container" not in answer.output.lower():
                    log.warning("Cannot remove the container %s yet: %s", path.name, answer.output.strip())
                    return
            path.unlink()


@contextmanager
def _locked(path: Path) -> Iterator[io.FileIO | None]:
    """The record, or `None` if someone else holds it or has just removed it."""
    with path.open("ab", buffering=0) as record:
        yield record if try_lock(record) and os.fstat(record.fileno()).st_nlink else None


async def _run_engine(home: Home, words: list[str], seconds: float) -> spool.Spooled:
    """Run a command of the engine. Not under a keeper, which would kill the monitor that podman leaves behind."""
    try:
        process = await asyncio.create_subprocess_exec(
            *words,
            cwd=home.path,
            env=keeper.clean_environment() | _client_env(),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        return spool.Spooled(str(error), 127)
    try:
        async with asyncio.timeout(seconds):
            _, stderr = await process.communicate()
    except TimeoutError:
        return spool.Spooled("", None, timed_out=True)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return spool.Spooled(stderr.decode(errors="replace")[-2000:], process.returncode)


def _client_env() -> dict[str, str]:
    """What tells the client where its engine is. None of it enters the container."""
    return {name: os.environ[name] for name in _CLIENT_VARIABLES if name in os.environ}


def _mount(path: Path, access: mounts.Access) -> str:
    if access == "hide":
        fields = ["type=tmpfs"] if path.is_dir() else ["type=bind", "source=/dev/null"]
    else:
        fields = ["type=bind", f"source={path}"]
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow([*fields, f"target={path}", *["readonly"] * (access != "write")])
    return f"--mount={line.getvalue()}"
