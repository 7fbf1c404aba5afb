"""Where operations are answered: in the daemon, or in a command's own process while the daemon is down."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from copy import copy
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import ValidationError

from swarm.config.document import Document, read_document
from swarm.config.home import Home
from swarm.config.limits import Limits
from swarm.config.users import TopLevel as Users
from swarm.core.errors import ConfigError, Unavailable
from swarm.core.feature import Feature
from swarm.core.subjects import Subjects
from swarm.core.text import Masker
from swarm.core.timetable import parse_zone
from swarm.daemon.intake import Intake
from swarm.store import open_store
from swarm.store.base import Store
from swarm.store.scope import EVERYTHING, Scope

if TYPE_CHECKING:
    from swarm.config.root import Config
    from swarm.daemon.node import Node


class OpContext:
    def __init__(
        self, home: Home, store: Store, document: Document, features: Sequence[Feature], node: "Node | None" = None
    ) -> None:
        self.home = home
        self.store = store
        self.document = document
        self.features = features
        self.node = node
        self.scope = EVERYTHING

    @classmethod
    def of(cls, node: "Node") -> Self:
        return cls(node.home, node.store, node.config.document, node.features, node)

    def within(self, scope: Scope) -> Self:
        """For a caller to whom only some runs and agents exist."""
        bounded = copy(self)
        bounded.scope = scope
        return bounded

    @property
    def config(self) -> "Config":
        """The whole configuration. Without a daemon this needs all its variables, so `document` is often better."""
        return self.node.config if self.node else self._loaded

    @cached_property
    def mask(self) -> Masker:
        """A command may lack the variables that hold the secrets, so a run also masks its task and its inbox."""
        if self.node:
            return self.node.harness.mask
        try:
            return Masker(self.config.secrets())
        except ConfigError:
            return Masker()

    @property
    def agents(self) -> list[str]:
        if self.node:
            return [name for name in self.node.config.agents if name in (self.scope.agents or [name])]
        named = self.document.data.get("agents")
        return list(named) if isinstance(named, dict) and named else ["main"]

    @property
    def subjects(self) -> Subjects:
        if self.node:
            return self.node.config.bus.subjects
        from swarm.config.broker import broker_of

        return broker_of(self.document).subjects

    @property
    def limits(self) -> Limits:
        """Without a daemon, only those that bound what a command does."""
        if self.node:
            return self.node.config.limits
        names = ("queued_tasks", "inbox_messages", "recoveries")
        try:
            return Limits.model_validate({name: self.document.expanded("limits", name) for name in names})
        except ValidationError as error:
            from swarm.config.load import explain

            raise explain(self.document, error, ("limits",)) from None

    @property
    def users(self) -> Users:
        return self.node.config if self.node else Users.model_validate({"users": self.document.expanded("users")})

    @property
    def zone(self) -> tzinfo | None:
        """The top-level `timezone`. `None` is the host's, which also stands in for one that is wrong."""
        with suppress(ConfigError, ValueError):
            if name := self.node.config.timezone if self.node else self.document.expanded("timezone"):
                return parse_zone(str(name))
        return None

    def isolates_users(self, agent: str) -> bool:
        return str(self.document.expanded("agents", agent, "isolation")).strip().lower() == "user"

    @property
    def intake(self) -> Intake:
        try:
            return self.node.intake if self.node else Intake.of(self.config, self.mask)
        except ConfigError:  # a command may lack variables that only the daemon needs
            return Intake(self.agents, self.mask, lambda: self.subjects, self.limits, users=self.users)

    @property
    def daemon(self) -> "Node":
        """For operations that only a running daemon can do."""
        if self.node is None or not self.node.serving:
            raise Unavailable(f"No daemon is running on {self.home.path}. Start one with `swarm serve`.")
        return self.node

    @cached_property
    def _loaded(self) -> "Config":
        from swarm.config.load import load_config

        return load_config(self.document.path)


@asynccontextmanager
async def open_context(config_path: Path | None, home: Home, features: Sequence[Feature]) -> AsyncIterator[OpContext]:
    """A context without a daemon."""
    document = read_document(config_path)
    store = await open_store(str(document.expanded("store") or "sqlite"), home)
    try:
        yield OpContext(home, store, document, features)
    finally:
        await store.close()
