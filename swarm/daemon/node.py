"""One working process: the daemon, or a `swarm run` that works alone."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial

from swarm.agent.run import Harness
from swarm.config.home import Home
from swarm.config.root import Config
from swarm.core.feature import Feature
from swarm.daemon.intake import Intake
from swarm.daemon.membership import Membership
from swarm.daemon.notify import Notifier
from swarm.daemon.relay import Sender, relay
from swarm.daemon.services import Services
from swarm.daemon.supervisor import Supervisor
from swarm.store.base import Store


@dataclass
class Node:
    harness: Harness
    supervisor: Supervisor
    membership: Membership
    features: Sequence[Feature]
    serving: bool  # false in `swarm run`, which touches no work but its own
    exits: AsyncExitStack  # unwound at the end, once runs and services have stopped
    sources: Services = field(default_factory=Services)  # what brings in work, and so stops first
    services: Services = field(default_factory=Services)
    reloaders: list[Callable[[], Awaitable[None]]] = field(default_factory=list)  # called after a reload
    reporters: dict[str, Callable[[], Awaitable[object]]] = field(default_factory=dict)  # live parts of `swarm status`
    ready_checks: dict[str, Callable[[], bool]] = field(default_factory=dict)  # features' parts of `readiness`
    after_runs: list[Callable[[], Awaitable[None]]] = field(default_factory=list)  # called while it is still a worker
    parts: dict[str, object] = field(default_factory=dict)  # by feature: what its operations need of its wiring
    fixed: set[str] = field(default_factory=lambda: {"store", "bus"})  # top-level keys that need a restart
    notifier: Notifier = field(default_factory=Notifier)
    read_config: Callable[[], Config] | None = None  # for a reload, in place of reading the file
    reloading: asyncio.Lock = field(default_factory=asyncio.Lock)
    refused_reload: str | None = None  # why the last reload failed, as a whole or in part
    awaiting_restart: list[str] = field(default_factory=list)  # the fixed keys that the file has changed
    started: float = field(default_factory=time.time)

    @property
    def config(self) -> Config:
        return self.harness.config

    @property
    def store(self) -> Store:
        return self.harness.store

    @property
    def home(self) -> Home:
        return self.harness.home

    @property
    def intake(self) -> Intake:
        return Intake.of(self.config, self.harness.mask, None if self.serving else self.harness.worker)

    def readiness(self) -> dict[str, bool]:
        """What must hold for tasks to arrive and start, and whether each does."""
        own = {
            "serving": not self.harness.draining,
            "store": not self.store.trouble,
            "claims": not self.supervisor.stuck,
        }
        return own | {name: check() for name, check in self.ready_checks.items()}

    async def follow_config(self, apply: Callable[[], Awaitable[None]]) -> None:
        """Call something now, and after each reload."""
        self.reloaders.append(apply)
        await apply()

    def relay(self, lane: str, send: Sender, under: str = "") -> str:
        """Deliver one lane of the outbox, or its addresses that start with `under`. Gives the service's name."""
        member, name = self.membership if self.store.shared else None, f"relay {lane} {under}".strip()
        self.services.start(name, partial(relay, self.store, lane, send, member, under))
        return name

    def only_one(self, name: str, service: Callable[[], Awaitable[None]], among: Services | None = None) -> None:
        """Start a service that runs on one host of a fleet at a time, and moves on if that host fails.

        It is one of the `sources`, or of `among`, and is stopped there by its name. It must tolerate being cancelled
        and called again.
        """
        (among or self.sources).start(name, partial(self.membership.only_one, name, service))
