"""Where the configuration file and the state folder are."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swarm.core.errors import ConfigError

_LONGEST_SOCKET_PATH = 100


def find_config(given: str | os.PathLike[str] | None = None) -> Path | None:
    """The configuration file, or `None` if none is named and none lies in the usual places."""
    if named := given or os.environ.get("SWARM_CONFIG"):
        path = Path(named).expanduser().absolute()
        if not path.is_file():
            raise ConfigError(f"There is no configuration file at {path}. `swarm init` writes one.")
        return path
    usual = (Path.cwd() / "agents.yaml", _xdg("XDG_CONFIG_HOME", ".config") / "agents.yaml")
    return next((path for path in usual if path.is_file()), None)


class Home:
    """The state folder."""

    def __init__(self, given: str | os.PathLike[str] | None = None) -> None:
        named = given or os.environ.get("SWARM_HOME")
        self.path = Path(named).expanduser().absolute() if named else _xdg("XDG_STATE_HOME", ".local/state")
        self.database = self.path / "swarm.db"
        self.socket = self.path / "swarm.sock"
        self.daemon_lock = self.path / "daemon.lock"
        self.workers = self.path / "workers"
        self.spool = self.path / "spool"

    def workspace(self, agent: str) -> Path:
        return self.path / "workspaces" / agent

    def create(self) -> None:
        """Make the folder if need be, and private to this user in any case."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.path.stat().st_mode & 0o077:
                self.path.chmod(0o700)
        except OSError as error:
            raise ConfigError(
                f"Cannot use {self.path} as the state folder: {error.strerror}. Name another with --home or SWARM_HOME."
            ) from None


@contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """An address for a Unix socket at `path`, which may be longer than the kernel's limit on addresses."""
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def _xdg(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "swarm"
