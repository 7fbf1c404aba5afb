"""The keys that say which tools an agent has, and what they may do."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, WrapValidator, model_validator

from swarm.config import mcp_dialects
from swarm.config.base import Folded, InvalidValue, Listed, Location, Name, Positive, Seconds, Section
from swarm.config.targets import Targets
from swarm.config.web import Bearer, Url
from swarm.core.errors import suggest

DEFAULT_TOOLSETS = ("files", "memory", "session_search", "skills", "recall", "delegate")
DEFAULT_SOURCES = ("web", "mcp", "a2a", "plugin", "trigger", "webhook", "forwarded", "attachment", "email")
SECRET_NAME = re.compile(r"key|token|secret|passw|auth|credential|cookie|signature", re.IGNORECASE)
_PRIVATE_URL = re.compile(r"(https://[^/@]+|http://(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?)(/|$)", re.IGNORECASE)

Verdict = Literal["allow", "ask", "deny"]
Rule = dict[str, str]
MAIN_ARGUMENT = ""  # the key of a rule that was written as a bare pattern


def _text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _rule(value: Any) -> Any:
    patterns = value if isinstance(value, dict) else {MAIN_ARGUMENT: value}
    if not patterns or not all(isinstance(each, str | int | float) and str(each).strip() for each in patterns.values()):
        raise ValueError("a rule is a pattern, or a mapping from arguments to patterns")
    return {name: _text(pattern) for name, pattern in patterns.items()}


def _marked(values: dict[str, SecretStr | str]) -> dict[str, SecretStr | str]:
    """Masking every value would also hide a time zone or a folder wherever it occurs."""
    return {
        name: SecretStr(value) if SECRET_NAME.search(name) or "://" in value else value
        for name, value in revealed(values).items()
    }


def revealed(values: dict[str, SecretStr | str]) -> dict[str, str]:
    return {name: value if isinstance(value, str) else value.get_secret_value() for name, value in values.items()}


Rules = Annotated[
    list[Annotated[Rule, BeforeValidator(_rule)]],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
]
Settings = Annotated[dict[str, Annotated[SecretStr | str, BeforeValidator(_text)]], AfterValidator(_marked)]


class Permission(Section):
    """`allow`, `ask` or `deny` alone, or rules on a call's arguments. The strictest rule that matches decides."""

    default: Annotated[Verdict, Folded] = "ask"
    """For a call that no rule matches."""
    allow: Rules = Field(default_factory=list)
    """Calls that run at once."""
    ask: Rules = Field(default_factory=list)
    """Calls that wait for a person."""
    deny: Rules = Field(default_factory=list)
    """Calls that are refused."""

    @property
    def has_rules(self) -> bool:
        return bool(self.allow or self.ask or self.deny)

    @property
    def never(self) -> bool:
        return self.default == "deny" and not (self.allow or self.ask)


def _word_or_rules(value: Any, _either: object) -> Any:
    """The branch is chosen here, so that a mistake is reported once and under its own key."""
    if isinstance(value, dict | Permission):
        return Permission.model_validate(value)
    if (word := str(value).strip().lower()) not in get_args(Verdict):
        raise ValueError(f"must be 'allow', 'ask' or 'deny', or rules. {suggest(word, get_args(Verdict))}")
    return word


Permissions = dict[str, Annotated[Verdict | Permission, WrapValidator(_word_or_rules)]]


def _source(text: str) -> str:
    kind, colon, name = (part.strip() for part in text.partition(":"))
    if (kind := kind.lower()) not in (kinds := (*DEFAULT_SOURCES, "bus", "http", "tool")):
        raise ValueError(f"there is no source {kind[:100]!r}. {suggest(kind, kinds)}")
    if kind == "tool" and not name:
        raise ValueError("name the tool, as in tool:read_file")
    if colon and not (name and kind in ("mcp", "a2a", "plugin", "trigger", "webhook", "tool")):
        raise ValueError(f"write {kind} alone")
    return kind + colon + name


class Untrusted(Section):
    permissions: Permissions = Field(default_factory=dict)
    """Permissions on top of the agent's own, once a session has read text from one of `sources`."""
    sources: Annotated[list[Annotated[str, AfterValidator(_source)]], Listed] = Field(list(DEFAULT_SOURCES))
    """Whose text is untrusted. You may also list `bus`, `http`, `tool:NAME`, or one of a kind, as in `mcp:NAME`."""

    def among(self, sources: Iterable[str]) -> list[str]:
        """Those of these sources that bring `permissions` into force."""
        wanted = self.sources if self.permissions else ()
        return [each for each in sources if each in wanted or each.partition(":")[0] in wanted]


class Approvals(Section):
    expire: Seconds = 3600
    """How long a call or a question waits for a person. Then it is denied."""
    max_chars: Positive = 100_000
    """The longest call or question that is put to a person. A longer one is refused, and never cut."""
    deliver: Targets = Field(default_factory=list)
    """Where each request goes, besides the chat that started its run. A subject or a webhook gets it as JSON."""


class OAuth(Section):
    scopes: Annotated[list[str], Listed] | None = None
    """The scopes to ask for. By default those that the server suggests."""
    issuer: str | None = None
    """The authorization server. By default the one that the MCP server names."""
    client_id: str | None = None
    """For an `issuer` at which swarm cannot register by itself."""
    client_secret: SecretStr | None = None
    """That client's secret, if it has one."""
    redirect_uri: str | None = Field(None, pattern=r"^http://(127\.0\.0\.1|localhost|\[::1\]):[0-9]+/")
    """The URI that is registered at `issuer`, such as `http://127.0.0.1:8421/callback`. By default on a free port."""

    @model_validator(mode="after")
    def _has_issuer(self) -> Self:
        for key, needed in (("client_id", "issuer"), ("redirect_uri", "issuer"), ("client_secret", "client_id")):
            if getattr(self, key) and not getattr(self, needed):
                raise InvalidValue((key,), f"needs `{needed}`")
        return self


class McpServer(Section):
    command: str | None = None
    """The program of a server that speaks over standard input and output."""
    args: Annotated[list[Annotated[str, BeforeValidator(_text)]], Listed] = Field(default_factory=list)
    """The program's arguments."""
    env: Settings = Field(default_factory=dict)
    """Variables for the program, which inherits only `PATH`, `HOME` and the like."""
    cwd: Location | None = None
    """The folder that the program starts in. By default that of this file."""
    url: SecretStr | None = None
    """The address of a server that speaks HTTP."""
    transport: Annotated[Literal["stdio", "http", "sse"] | None, BeforeValidator(mcp_dialects.transport_name)] = None
    """Needed only as `sse`, for a `url` that speaks the older HTTP with server-sent events."""
    disabled: bool = False
    """Leave this server out, even for agents that list it."""
    headers: Settings = Field(default_factory=dict)
    """Sent with each HTTP request."""
    oauth: OAuth | None = None
    """Settings for `swarm mcp login`. Most servers need none."""
    include: Annotated[list[str], Listed] = Field(default_factory=lambda: ["*"])
    """The server's tools to offer, by its own names. `*` stands for any text."""
    exclude: Annotated[list[str], Listed] = Field(default_factory=list)
    """Tools to leave out."""
    trust_read_only: bool = False
    """Believe the server when it says that a tool only reads. Otherwise every tool is unsafe."""
    cache: Seconds | None = None
    """How long the results of tools that are trusted to be read-only are reused."""
    timeout: Seconds = 120
    """The longest that one call may take."""
    start_timeout: Seconds = 20
    """The longest that the server may take to start and list its tools."""
    max_tools: Positive = 500
    """The most tools that the server may list."""

    @model_validator(mode="before")
    @classmethod
    def _read_dialects(cls, data: Any) -> Any:
        return mcp_dialects.in_own_keys(data) if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _check_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise InvalidValue((), "needs either a `command` or a `url`")
        if self.transport and (self.transport == "stdio") != bool(self.command):
            raise InvalidValue(
                (), f"is of the type {self.transport}, so it needs a `{'url' if self.command else 'command'}`"
            )
        if self.url and not self.url.get_secret_value().lower().startswith(("http://", "https://")):
            raise InvalidValue(("url",), "must start with http:// or https://")
        for key in ("args", "env", "cwd") if self.url else ("headers", "oauth"):
            if getattr(self, key):
                raise InvalidValue((key,), f"does not go with `{'url' if self.url else 'command'}`")
        if self.oauth and not self.uses_oauth:
            raise InvalidValue(("oauth",), "needs an https:// `url`, or one on this machine")
        if self.cache and not self.trust_read_only:
            raise InvalidValue(("cache",), "needs `trust_read_only: true`, as only read-only tools are cached")
        return self

    @property
    def uses_oauth(self) -> bool:
        """Not if its key is in `headers` and it has no `oauth`, nor if its `url` has a login or is remote http."""
        is_private = self.url is not None and _PRIVATE_URL.match(self.url.get_secret_value()) is not None
        return is_private and (self.oauth is not None or not self.headers)


class RemoteAgent(Section):
    url: Url
    """The agent's base address, or the address of its agent card."""
    description: str = ""
    """What agents that may delegate to it are told."""
    token: Bearer | None = None
    """Sent as a bearer token."""
    headers: Settings = Field(default_factory=dict)
    """Sent with each request."""
    timeout: Seconds = 86_400
    """The longest that one task may take. Then it is cancelled."""
    outage_seconds: Seconds = 600
    """How long the agent may be out of reach before a task fails."""


ServerName = Annotated[str, AfterValidator(mcp_dialects.server_name)]


class TopLevel(Section):
    plugins: Annotated[list[str], Listed] = Field(default_factory=list)
    """Modules of `@tool` functions: module names, or paths that end in `.py`."""
    mcp: dict[ServerName, McpServer] = Field(default_factory=dict)
    """MCP servers by name."""
    pasted_servers: dict[ServerName, McpServer] = Field(default_factory=dict, alias="mcpServers")
    """More MCP servers, as other programs write them. If there is one agent, it has these unless it sets `mcp`."""
    a2a: dict[Name, RemoteAgent] = Field(default_factory=dict)
    """Remote A2A agents by name, which `children.agents` may list."""
    mask: Annotated[list[SecretStr], Listed] = Field(default_factory=list)
    """Further secrets to hide in tasks, tool output and logs, such as a plug-in's key."""

    @model_validator(mode="before")
    @classmethod
    def _servers_differ(cls, data: Any) -> Any:
        written: dict[str, str] = {}
        for key in ("mcp", "mcpServers"):
            servers = data.get(key) if isinstance(data, dict) else None
            for name in servers if isinstance(servers, dict) else ():
                place = f"{key}.{name}"
                if (first := written.setdefault(mcp_dialects.server_name(str(name)), place)) != place:
                    raise InvalidValue((key, name), f"has the same name as {first}. Rename one")
        return data


class PerAgent(Section):
    tools: Annotated[list[str], Listed] | None = None
    """Tools and toolsets. By default the file tools, `memory`, `session_search`, `skills`, `recall` and `delegate`."""
    mcp: Annotated[list[ServerName], Listed] = Field(default_factory=list)
    """Names under `mcp`: the servers whose tools this agent has too."""
    permissions: Permissions = Field(default_factory=dict)
    """A policy for each tool, toolset or MCP server. By default `allow`, but `ask` for a `local` or `ssh` shell."""
    untrusted: Untrusted = Field(default_factory=Untrusted)
    """Further permissions for a session that has read what a stranger may have written."""
    approvals: Approvals = Field(default_factory=Approvals)
    """Limits on the calls and questions that wait for a person."""
    plugin_timeout: Seconds = 600
    """The longest that one call of a plug-in's tool may take."""
