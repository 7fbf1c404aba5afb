"""systemd units, made from the templates beside this module. The repository's `systemd/` holds the `EXAMPLES`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

from swarm.config.home import SERVICE_SOCKET
from swarm.config.limits import Limits
from swarm.core.errors import ConfigError
from swarm.daemon.notify import stop_seconds

SYSTEM_CONFIG = Path("/etc/swarm/agents.yaml")
SYSTEM_HOME = Path("/var/lib/swarm")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")  # by ProtectHome and PrivateTmp


@dataclass(frozen=True)
class Unit:
    user: bool
    command: Sequence[str]
    environment: Mapping[str, str]
    credentials: Sequence[Path]  # each is named for its variable
    drain_seconds: float = Limits.model_fields["drain_seconds"].default
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    systemd: int = 252  # the version that will read it
    specifiers: bool = False  # whether a `%` in a path is systemd's, as in `%h`

    def text(self) -> str:
        program, *arguments = self.command
        command = " ".join([self._word(program), *(self._word(each).replace("$", "$$") for each in arguments)])
        network = "Wants=network-online.target\nAfter=network-online.target time-sync.target"
        system = _fill("system.in", paths="\n".join(self._paths()))
        text = _fill(
            "service.in",
            after="After=basic.target" if self.user else network,
            start=f"{command} serve" if self.user else f"{command} serve --socket {SERVICE_SOCKET}",
            reload=f"{command} reload",
            wind_down=f"{command} service wind-down {self.drain_seconds:g}",
            environment="\n".join(f"Environment={self._word(f'{k}={v}')}" for k, v in self.environment.items()),
            credentials="\n".join(f"LoadCredential={path.name}:{self._plain(str(path))}" for path in self.credentials),
            stop_seconds=stop_seconds(self.drain_seconds),
            if_recent="" if self.systemd >= 254 else "#",
            scope="" if self.user else system,
            target="default.target" if self.user else "multi-user.target",
        )
        return re.sub(r"\n{3,}", "\n\n", text)

    def _paths(self) -> Iterator[str]:
        for path in dict.fromkeys(self.readable):
            if _is_hidden(path) and path not in self.writable:
                yield f"BindReadOnlyPaths={self._word(f'-{path}')}"
        for path in dict.fromkeys(self.writable):
            if not path.is_relative_to(SYSTEM_HOME):
                yield f"{'BindPaths' if _is_hidden(path) else 'ReadWritePaths'}={self._word(f'-{path}')}"

    def _word(self, text: str) -> str:
        plain = self._plain(text)
        return plain if re.fullmatch(r"[\w%/.=-]+", plain) else f'"{plain}"'

    def _plain(self, text: str) -> str:
        if not text.isprintable() or '"' in text or "\\" in text:
            raise ConfigError(f"{text!r} cannot go in a unit. Use a path without quotes, backslashes or line breaks.")
        return text if self.specifiers else text.replace("%", "%%")


def _is_hidden(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _HIDDEN)


def _fill(template: str, **values: object) -> str:
    return Template(Path(__file__).with_name(template).read_text()).substitute(values)


def _example(programs: str, config: Path, home: Path, *, user: bool) -> Unit:
    environment = {"SWARM_CONFIG": str(config), "SWARM_HOME": str(home), "PATH": f"{programs}:{SYSTEM_PATH}"}
    credentials = [config.parent / "credentials" / "MODEL_KEY"]
    return Unit(user, ["/usr/bin/env", "swarm"], environment, credentials, specifiers=True)


EXAMPLES = {
    "swarm.service": _example("/opt/swarm/bin", SYSTEM_CONFIG, SYSTEM_HOME, user=False),
    "user/swarm.service": _example(
        "%h/.local/bin", Path("%E/swarm/agents.yaml"), Path("%h/.local/state/swarm"), user=True
    ),
}
