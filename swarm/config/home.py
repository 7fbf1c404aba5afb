"""Where the configuration file and the state folder are."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swarm.core.errors import ConfigError, Unavailable
from swarm.core.users import folder_of

SERVICE_SOCKET = Path("/run/swarm/swarm.sock")
_LONGEST_SOCKET_PATH = 100


def find_config(given: str | os.PathLike[str] | None = None) -> Path | None:
    """The configuration file, or `None` if none is named and none lies in the usual places."""
    if named := given or os.environ.get("SWARM_CONFIG"):
        path = Path(named).expanduser().absolute()
        try:
            found = path.is_file()
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None
        if not found:
            raise ConfigError(f"There is no configuration file at {path}. `swarm init` writes one.")
        return path
    usual = (Path.cwd() / "agents.yaml", config_folder() / "agents.yaml")
    return next((path for path in usual if os.access(path, os.F_OK) and path.is_file()), None)


def config_folder() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


class Home:
    """The state folder. A `guest` names none and has access to a service's socket, so it uses only that socket."""

    def __init__(self, given: str | os.PathLike[str] | None = None) -> None:
        named = given or os.environ.get("SWARM_HOME")
        self.path = Path(named).expanduser().absolute() if named else _xdg("XDG_STATE_HOME", ".local/state")
        self.database = self.path / "swarm.db"
        self.socket = self.path / "swarm.sock"
        self.daemon_lock = self.path / "daemon.lock"
        self.workers = self.path / "workers"
        self.spool = self.path / "spool"
        shared = None if named else _shared_socket(self.socket)
        self.guest = shared is not None
        self.socket = shared or self.socket

    def workspace(self, agent: str) -> Path:
        return self.path / "workspaces" / agent

    def workspaces_of(self, user: str) -> Path:
        """Under `isolation: user`. It has a folder for each agent."""
        return self.path / "user-workspaces" / folder_of(user)

    def create(self) -> None:
        """Make the folder if need be, and private to this user in any case."""
        if self.guest:  # work stored here would never reach the service
            raise Unavailable(
                f"No daemon answers at {self.socket}. Start the service (`sudo systemctl start swarm`), "
                "or name a state folder of your own with --home or SWARM_HOME."
            )
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.path.stat().st_mode & 0o077:
                self.path.chmod(0o700)
            if not os.access(self.path, os.R_OK | os.W_OK | os.X_OK):
                raise PermissionError(errno.EACCES, "it is read-only, or another user's")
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


def _shared_socket(own: Path) -> Path | None:
    if named := os.environ.get("SWARM_SOCKET"):
        return Path(named).expanduser().absolute()
    is_member = os.access(SERVICE_SOCKET.parent, os.X_OK)
    return SERVICE_SOCKET if is_member and not os.access(own, os.F_OK) else None


def _xdg(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "swarm"
