"""`swarm service`."""

import asyncio
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from swarm.cli.common import note, say
from swarm.cli.options import group
from swarm.config.document import Document, read_document
from swarm.config.home import Home, config_folder, find_config
from swarm.config.limits import Limits
from swarm.config.load import explain
from swarm.core.errors import ConfigError, SwarmError
from swarm.daemon.units import SYSTEM_CONFIG, SYSTEM_HOME, SYSTEM_PATH, Unit

service = group("Run the daemon under systemd.")

_SET_BY_SYSTEMD = {"HOME", "USER", "LOGNAME", "SHELL", "PATH", "LANG", "XDG_RUNTIME_DIR", "SWARM_HOME", "SWARM_CONFIG"}


@service.command()
def install(
    user: Annotated[bool, typer.Option("--user", help="A unit for your own systemd, not the system's.")] = False,
    output: Annotated[str | None, typer.Option(metavar="FILE", help="Write it here; - is standard output.")] = None,
) -> None:
    """Write a unit with this installation's paths, workspaces and credentials, and say how to start it."""
    unit = _plan(user)
    if output == "-":
        say(unit.text().rstrip())
        return
    folder = config_folder().parent / "systemd/user" if user else Path("/etc/systemd/system")
    path = Path(output).absolute() if output else folder / "swarm.service"
    _write(path, unit.text())
    say(str(path))
    note("\n  ".join(["The unit is written. To start it:", *_next_steps(unit)]))


@service.command(hidden=True)
def wind_down(seconds: float) -> None:
    """For the unit's ExecStop and ExecStopPost: see to the shell commands that the daemon has left behind."""
    if os.environ.get("MAINPID"):  # it lives, and systemd is about to ask it to stop
        return
    from swarm.tools import spool

    asyncio.run(spool.wind_down(Home(), seconds))
    if (os.environ.get("SERVICE_RESULT"), os.environ.get("EXIT_STATUS")) == ("success", "KILL"):
        raise SwarmError("The daemon was killed by SIGKILL. If nobody sent that, look for a lack of memory.")


def _plan(user: bool) -> Unit:
    """It reads only the keys that it needs, since whoever installs the service need not hold its secrets."""
    is_usual = not user and not os.environ.get("SWARM_CONFIG") and os.access(SYSTEM_CONFIG, os.F_OK)
    path = SYSTEM_CONFIG if is_usual else find_config()
    if path is None:
        raise ConfigError("There is no agents.yaml for the service. Name one with --config; `swarm init` writes one.")
    document = read_document(path)
    home = Home().path if user or os.environ.get("SWARM_HOME") else SYSTEM_HOME
    search = os.environ.get("PATH", SYSTEM_PATH) if user else SYSTEM_PATH
    environment = {"SWARM_CONFIG": str(path), "SWARM_HOME": str(home), "PATH": search}
    source = Path(__file__).parents[2]
    if not source.is_relative_to(sys.prefix):
        environment["PYTHONPATH"] = str(source)
    secrets = (config_folder() if user else SYSTEM_CONFIG.parent) / "credentials"
    return Unit(
        user=user,
        command=[sys.executable, "-P", "-m", "swarm"],
        environment=environment,
        credentials=[secrets / name for name in _variables(document) if not (user and name in document.kept_variables)],
        drain_seconds=_drain_seconds(document),
        readable=[Path(sys.prefix), Path(sys.base_prefix), source, path.parent],
        writable=[home, *_workspaces(document, path.parent, Path.home() if user else SYSTEM_HOME)],
        systemd=_systemd_version(),
    )


def _variables(document: Document) -> list[str]:
    names = set(re.findall(r"(?<!\$)\$\{([A-Za-z_][A-Za-z0-9_]*)\}", str(document.data)))
    if not document.data.get("models"):  # then the environment chooses the model
        keys = {name for name in os.environ if re.fullmatch(r"(OPENAI|ANTHROPIC)_(API_KEY|BASE_URL|MODEL)", name)}
        names |= keys or {"OPENAI_API_KEY"}
    return sorted(names - _SET_BY_SYSTEMD)


def _drain_seconds(document: Document) -> float:
    try:
        return Limits.model_validate({"drain_seconds": document.expanded("limits", "drain_seconds")}).drain_seconds
    except ValidationError as error:
        raise explain(document, error, ("limits",)) from None


def _workspaces(document: Document, folder: Path, tilde: Path) -> Iterator[Path]:
    """`~` is the home of the service's user, who may not be the one who installs it."""
    agents = document.data.get("agents")
    for name in agents if isinstance(agents, dict) else ():
        if workspace := document.expanded("agents", name, "workspace"):
            first, *rest = Path(str(workspace)).parts or (".",)
            yield folder.joinpath(tilde if first == "~" else Path(first).expanduser(), *rest).resolve()


def _systemd_version() -> int:
    try:
        answer = subprocess.run(["systemctl", "--version"], capture_output=True, text=True, check=False).stdout
    except OSError:
        return 0
    return int(match[1]) if (match := re.match(r"systemd (\d+)", answer)) else 0


def _write(path: Path, text: str) -> None:
    """A unit that differs is kept beside the new one, as it may hold someone's changes."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file() and (old := path.read_bytes()) != text.encode():
            Path(f"{path}.old").write_bytes(old)
            note(f"The unit that was there is now {path}.old.")
        path.write_bytes(text.encode())
    except OSError as error:
        raise SwarmError(f"Cannot write {path}: {error.strerror}. Use sudo, --user or --output.") from None


def _next_steps(unit: Unit) -> Iterator[str]:
    if not unit.user:
        yield f"id swarm || useradd --system --user-group --home-dir {SYSTEM_HOME} --shell /usr/sbin/nologin swarm"
        for folder in dict.fromkeys(unit.writable):
            if not folder.is_relative_to(SYSTEM_HOME):
                quoted = shlex.quote(str(folder))
                exists = os.access(folder, os.F_OK)
                yield f"# let the user swarm write to {quoted}" if exists else f"install -d -o swarm -g swarm {quoted}"
    for path in unit.credentials:
        if not os.access(path, os.F_OK):
            yield f"install -D -m 600 /dev/stdin {shlex.quote(str(path))}  # type the value, then Ctrl-D"
    systemctl = "systemctl --user" if unit.user else "systemctl"
    yield f"{systemctl} daemon-reload"
    yield f"{systemctl} enable --now swarm"
    if unit.user:
        yield "loginctl enable-linger  # so that it outlives your login"
    else:
        yield "usermod -aG swarm NAME  # each user"
