"""The keys for the built-in tools, and where they run."""

import ipaddress
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, StringConstraints, model_validator

from swarm.config.base import Folded, InvalidValue, Listed, Location, Natural, Positive, Seconds, Section

Kind = Literal["local", "sandbox", "ssh", "docker"]
_KEYS: dict[Kind, tuple[str, ...]] = {
    "local": (),
    "sandbox": ("network", "readable"),
    "ssh": ("host", "port", "user", "key", "known_hosts", "folder", "python", "timeout"),
    "docker": ("image", "engine", "network", "readable", "memory", "cpus", "processes", "keep", "timeout"),
}
_BRAVE = "https://api.search.brave.com/res/v1/web/search"


def _destination(entry: str) -> str:
    entry = entry.strip().lower()
    if not re.fullmatch(r"([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?", entry):
        try:
            ipaddress.ip_network(entry, strict=False)
        except ValueError:
            raise ValueError("must be a host, a host:port, or a network such as 10.0.0.0/8") from None
    return entry


Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Backend(Section):
    kind: Annotated[Kind, Folded] = "local"
    """Where the shell and the file tools work. `backend: sandbox` is short for `backend: {kind: sandbox}`."""
    network: bool = False
    """`sandbox` and `docker`: let commands use the network."""
    readable: Annotated[list[Location], Listed] = Field(default_factory=list)
    """`sandbox` and `docker`: further files and folders that commands may read."""
    host: str = ""
    """`ssh`: the host's name or address."""
    port: int = Field(22, ge=1, le=65535)
    """`ssh`: its port."""
    user: str | None = None
    """`ssh`: the account there. By default the name of the daemon's user."""
    key: Location | None = None
    """`ssh`: a private key file. By default the SSH agent and the keys in `~/.ssh`."""
    known_hosts: Location | None = None
    """`ssh`: the file that holds the host's key. By default `~/.ssh/known_hosts`."""
    folder: str | None = None
    """`ssh`: the workspace on the host. By default `swarm/<agent>` in the account's home folder."""
    python: str = "python3"
    """`ssh`: the host's Python, 3.8 or later."""
    image: str = Field("debian:stable-slim", pattern=r"^[A-Za-z0-9]\S*$")
    """`docker`: the image. It needs `/bin/sh` and `sleep`."""
    engine: str = "docker"
    """`docker`: the client program: `docker`, `podman`, or a path."""
    memory: Annotated[str, Field(pattern=r"^[1-9]\d*[kmg]?b?$"), Folded] = "1g"
    """`docker`: a container's memory, such as `512m`."""
    cpus: float = Field(1, gt=0, allow_inf_nan=False)
    """`docker`: a container's share of processors."""
    processes: Positive = 512
    """`docker`: processes in a container."""
    keep: Seconds = 3600
    """`docker`: how long a named session's stopped container is kept after its last command."""
    timeout: Seconds | None = None
    """The longest wait to connect (`ssh`, by default 15 s) or to pull and start an image (`docker`, 10 min)."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        return {"kind": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> Self:
        for key in sorted(self.model_fields_set - {"kind", *_KEYS[self.kind]}):
            kinds = " or ".join(f"`kind: {kind}`" for kind, keys in _KEYS.items() if key in keys)
            raise InvalidValue((key,), f"has no effect on the {self.kind} back end. It goes with {kinds}.")
        if self.kind == "ssh" and not self.host:
            raise InvalidValue(("host",), "the ssh back end needs a host: `backend: {kind: ssh, host: NAME}`.")
        return self


class Shell(Section):
    timeout: Seconds = 120
    """The longest that one command may run. A call may ask for less."""
    background_timeout: Seconds = 4 * 3600
    """The longest that a background command may run."""
    max_background: Natural = 8
    """Background commands that one session may have running. With 0 there are none, and no `process` tool."""
    env: dict[Variable, str] = Field(default_factory=dict)
    """Variables that commands get, besides the few that they inherit."""
    secrets: dict[Variable, SecretStr] = Field(default_factory=dict)
    """As `env`, for values that must be masked in output."""


class Files(Section):
    max_bytes: Positive = 32 * 1024 * 1024
    """The largest file that the file tools read, edit or search."""
    max_hits: Positive = 200
    """The most lines or files that one `search_files` call gives."""
    timeout: Seconds = 30
    """The longest search, and the longest wait for another writer."""


class Web(Section):
    allow: Annotated[list[Annotated[str, AfterValidator(_destination)]], Listed] = Field(default_factory=list)
    """What `web_fetch` may reach though it is not public: hosts, `host:port` pairs and networks."""
    timeout: Seconds = 30
    """The longest that one fetch or search may take, redirects included."""
    max_bytes: Positive = 2_000_000
    """How much of a page or a text is read, after decompression."""
    max_file_bytes: Positive | None = None
    """The largest document or image that is fetched. By default 32 MiB, or `max_bytes` if that is set."""
    redirects: Natural = 5
    """Redirects that one fetch follows."""

    @property
    def file_bytes(self) -> int:
        return self.max_file_bytes or (self.max_bytes if "max_bytes" in self.model_fields_set else 32 * 1024 * 1024)


class WebSearch(Section):
    provider: Annotated[Literal["searxng", "brave"], Folded] = "searxng"
    """The kind of search service."""
    url: str = Field("", pattern=r"^(?i:https?)://\S+$")
    """The SearXNG instance, or another address for Brave's web search endpoint."""
    api_key: SecretStr | None = None
    """Brave's subscription token, or a bearer token for a proxy in front of SearXNG."""

    @property
    def endpoint(self) -> str:
        if self.provider == "brave":
            return self.url or _BRAVE
        return self.url.rstrip("/").removesuffix("/search") + "/search"

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.provider == "searxng" and not self.url:
            raise InvalidValue(("url",), "is needed: the address of the SearXNG instance.")
        if self.provider == "brave" and not self.api_key:
            raise InvalidValue(("api_key",), "is needed for Brave.")
        return self


class TopLevel(Section):
    """Top-level keys for the built-in tools."""

    web_search: WebSearch | None = None
    """The service behind the `web_search` tool."""


class PerAgent(Section):
    backend: Backend = Field(default_factory=Backend)
    """Where the shell and the file tools work: `local`, `sandbox`, `ssh` or `docker`, alone or with further keys."""
    shell: Shell = Field(default_factory=Shell)
    """The limits and the environment of shell commands."""
    files: Files = Field(default_factory=Files)
    """Limits on the file tools."""
    web: Web = Field(default_factory=Web)
    """What `web_fetch` may reach, and limits on the web tools."""
