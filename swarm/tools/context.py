"""What a tool may know about the call that it serves."""

import hashlib
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Any, Protocol

from swarm.config.agents import Agent
from swarm.config.home import Home
from swarm.config.root import Config
from swarm.core.conversation import Conversation
from swarm.core.entries import Entry
from swarm.store.base import Store
from swarm.store.leases import Lease


class Caller(Protocol):
    """The run, as far as the built-in tools need it."""

    lease: Lease
    config: Config
    agent: Agent
    home: Home
    store: Store
    workspace: Path
    conversation: Conversation

    def record(self, entry: Entry) -> None: ...

    @property
    def zone(self) -> tzinfo | None: ...

    def mark_untrusted(self, sources: Iterable[str], via: str = "") -> None: ...


@dataclass(slots=True)
class Context:
    """A tool gets one by declaring a parameter of this type. The model does not see that parameter."""

    run: Caller  # internal
    call_id: str

    @property
    def key(self) -> str:
        """Stays the same when this call runs again after a crash: an idempotency key for outside services."""
        salt = begun.salt if (begun := self.run.conversation.progress.begun) else ""
        return hashlib.sha256(f"{self.run.lease.id}/{self.call_id}{salt}".encode()).hexdigest()[:32]

    @property
    def run_id(self) -> str:
        return self.run.lease.id

    @property
    def agent(self) -> str:
        return self.run.lease.agent

    @property
    def root(self) -> str:
        """The id of the top-level run: `run_id`, unless this is a child."""
        return self.run.lease.root

    @property
    def session(self) -> str:
        return self.run.lease.session

    @property
    def user(self) -> str | None:
        """On whose behalf the run works."""
        return self.run.lease.user

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of the top-level task's."""
        return deepcopy(self.run.lease.task.metadata or {})

    @property
    def workspace(self) -> Path:
        self.run.workspace.mkdir(parents=True, exist_ok=True)
        return self.run.workspace


def lasting_key(context: Context) -> str:
    """A call's key, for what is stored longer than its run."""
    # In a run that version 0.1.0 began, `key` alone may come again after retention. Its session's number never does.
    return f"{context.run.lease.session_id}-{context.key}"
