"""The whole of `agents.yaml`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

from pydantic import BaseModel, Field, PrivateAttr, SecretStr, model_validator

from swarm.config import backends, bridges, broker, observe, schedules, tools, transcription, users, web
from swarm.config.agents import Agent
from swarm.config.base import InvalidValue, Name, require
from swarm.config.document import Document
from swarm.config.home import Home
from swarm.config.limits import Limits, Retention
from swarm.config.models import Model

_NOT_SECRET = ("sqlite", "embedded", "ollama", "lm-studio", "not-needed")  # defaults, and local servers' dummy keys
_URL = re.compile(r"([a-z][a-z0-9+]*)://(?:([^/]*)@)?[^/?]*([^?]*)\??(.*)", re.IGNORECASE)
_PASSWORD_IN_WORD = re.compile(r"[\w=+:-]{1,100}//[^\s/:@]*:([^\s/]+)@[^\s@]*")
_TOKEN_IN_PATH = re.compile(r"[\w-]{20,}")


class Config(
    backends.TopLevel,
    bridges.TopLevel,
    broker.TopLevel,
    observe.TopLevel,
    schedules.TopLevel,
    tools.TopLevel,
    transcription.TopLevel,
    users.TopLevel,
    web.TopLevel,
):
    """Each area's top-level keys are in that area's module."""

    store: SecretStr = SecretStr("sqlite")
    """`sqlite`, or a `postgresql://` URL."""
    limits: Limits = Field(default_factory=Limits)
    """Bounds on the daemon, and on each tree of runs."""
    retention: Retention = Field(default_factory=Retention)
    """When old sessions are deleted. By default never."""
    models: dict[Name, Model] = Field(default_factory=dict)
    """Models by name. With none, the environment decides."""
    agents: dict[Name, Agent] = Field(default_factory=lambda: {"main": Agent()}, min_length=1)
    """Agents by name. With none, there is one called `main`."""

    _document: Document = PrivateAttr()

    @property
    def document(self) -> Document:
        """The file that this came from, for errors that name a line."""
        return self._document

    def model_post_init(self, context: Any) -> None:
        self._document = (context or {}).get("document") or Document(None)

    @model_validator(mode="after")
    def _merge_servers(self) -> Self:
        self.mcp.update(self.pasted_servers)
        disabled = {name for name, server in self.mcp.items() if server.disabled}
        for name, agent in self.agents.items():
            has_pasted = len(self.agents) == 1 and "mcp" not in agent.model_fields_set
            servers = [each for each in (self.pasted_servers if has_pasted else agent.mcp) if each not in disabled]
            if servers != agent.mcp:
                self.agents[name] = agent.model_copy(update={"mcp": servers})
        return self

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name, agent in self.agents.items():
            if name in self.a2a:
                raise InvalidValue(("a2a", name), "is also under `agents`. Rename one")
            if agent.model is not None:
                require(("agents", name, "model"), agent.model, self.models or ["default"], "model")
            elif len(self.models) > 1 and "default" not in self.models:
                raise InvalidValue(
                    ("agents", name), "needs a `model`, as there are several and none is named 'default'"
                )
            for index, other in enumerate(agent.children.agents):
                require(("agents", name, "children", "agents", index), other, [*self.agents, *self.a2a], "agent")
            for index, server in enumerate(agent.mcp):
                require(("agents", name, "mcp", index), server, self.mcp, "MCP server")
        return self

    @model_validator(mode="after")
    def _fold_addresses(self) -> Self:
        for name, user in self.users.items():
            self.users[name] = user.model_copy(update={"accounts": list(map(self._folded, user.accounts))})
        self._require_distinct()
        return self

    def user_of(self, account: str | None) -> str | None:
        return super().user_of(account and self._folded(account))

    def _folded(self, account: str) -> str:
        """An e-mail address is the same in any case."""
        name, colon, address = account.partition(":")
        return name + colon + address.lower() if name in self.bridges and self.bridges[name].is_mail else account

    def model_of(self, agent: Agent) -> str:
        """The name of an agent's model."""
        return agent.model or (next(iter(self.models)) if len(self.models) == 1 else "default")

    def models_of(self, agent: str) -> list[str]:
        """The models that a person may choose for an agent, its own first."""
        return list(dict.fromkeys([self.model_of(self.agents[agent]), *self.agents[agent].models]))

    def timezone_of(self, agent: str, user: str | None) -> str | None:
        """The zone in which an agent works for a user. `None` is the host's."""
        listed = self.users.get(self.user_of(user) or "")
        return (listed.timezone if listed else None) or self.agents[agent].timezone or self.timezone

    def first_model_of(self, agent: Agent) -> str | None:
        """The model that an agent's tasks need first: its own, or that of the agent at the start of its graph."""
        if agent.graph is None:
            return self.model_of(agent)
        first = agent.graph.nodes[agent.graph.first[0]].agent
        return self.model_of(self.agents[first]) if first in self.agents else None

    def workspace_of(self, home: Home, agent: str, user: str | None = None) -> Path:
        """A user with several accounts keeps the first workspace that one of them had."""
        settings = self.agents[agent]
        if not (user and settings.isolates_users):
            return settings.workspace or home.workspace(agent)
        folders = [home.workspaces_of(name) / agent for name in self.own_names_of(user)]
        return next(filter(Path.exists, folders), folders[0]) if folders[1:] else folders[0]

    def secrets(self) -> set[str]:
        """Every secret value in the configuration, and the passwords of proxies, which errors quote. For masking."""
        proxies = [value for name, value in os.environ.items() if name.lower().endswith("_proxy")]
        return {*_secrets([self, proxies]), *(each.get_secret_value() for each in self.mask)}


def _secrets(value: object) -> Iterator[str]:
    match value:
        case SecretStr() if url := _URL.match(value.get_secret_value()):
            for credential in filter(None, _credentials(*url.groups(""))):
                yield from (credential, unquote(credential))
        case SecretStr() if value.get_secret_value() not in _NOT_SECRET:
            yield re.sub(r"(?i)^(bearer|basic|token) +", "", value.get_secret_value())
        case str() if login := _PASSWORD_IN_WORD.fullmatch(value):  # an MCP server's argument, or `shell.env`
            yield from (login[1], unquote(login[1]))
        case BaseModel():
            yield from _secrets([item for _, item in value])
        case dict():
            yield from _secrets(list(value.values()))
        case list() | tuple():
            for item in value:
                yield from _secrets(item)


def _credentials(scheme: str, user_info: str, path: str, query: str) -> Iterator[str]:
    """The secret parts of a URL. The rest stays readable in messages."""
    user, colon, password = user_info.partition(":")
    yield password if colon or scheme.startswith(("postgres", "mqtt")) else user
    if scheme.lower().startswith("http"):
        yield from _TOKEN_IN_PATH.findall(path)
    yield from (value for name, value in re.findall(r"([^&=]+)=([^&]*)", query) if tools.SECRET_NAME.search(name))
