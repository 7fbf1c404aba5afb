"""One working process: the daemon, or a `swarm run` that works alone."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from swarm.agent.harness import Harness
from swarm.config.home import Home
from swarm.config.root import Config
from swarm.core.errors import ConfigError, suggest
from swarm.core.text import Masker
from swarm.daemon import features, logs
from swarm.daemon.membership import Membership
from swarm.daemon.notify import Notifier
from swarm.daemon.relay import Sender, relay
from swarm.daemon.services import Services
from swarm.daemon.supervisor import Supervisor
from swarm.store import open_store, turns
from swarm.store.base import Store

log = logging.getLogger(__name__)


@dataclass
class Node:
    harness: Harness
    supervisor: Supervisor
    membership: Membership
    serving: bool  # false in `swarm run`, which touches no work but its own
    exits: AsyncExitStack  # unwound at the end, once runs and services have stopped
    sources: Services = field(default_factory=Services)  # what brings in work, and so stops first
    services: Services = field(default_factory=Services)
    reloaders: list[Callable[[], Awaitable[None]]] = field(default_factory=list)  # called after a reload
    reporters: dict[str, Callable[[], Awaitable[object]]] = field(default_factory=dict)  # for `swarm status`
    parts: dict[str, object] = field(default_factory=dict)  # what features share, such as the "bus"
    fixed: set[str] = field(default_factory=lambda: {"store", "bus"})  # top-level keys that need a restart
    notifier: Notifier = field(default_factory=Notifier)
    reloading: asyncio.Lock = field(default_factory=asyncio.Lock)
    refused_reload: str | None = None  # why the last reload failed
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

    def relay(self, lane: str, send: Sender, under: str = "") -> str:
        """Deliver one lane of the outbox, or its addresses that start with `under`. Gives the service's name."""
        member, name = self.membership if self.store.shared else None, f"relay {lane} {under}".strip()
        self.services.start(name, partial(relay, self.store, lane, send, member, under))
        return name

    def only_one(self, name: str, service: Callable[[], Awaitable[None]], among: Services | None = None) -> None:
        """Start a service that runs on one host of a fleet at a time, and moves on if that host fails.

        It is one of the `sources`, or of `among`, and is stopped there by its name. It must bear being cancelled
        and called again.
        """
        (among or self.sources).start(name, partial(self.membership.only_one, name, service))

    async def apply(self, config: Config) -> list[str]:
        """Work under another configuration from now on. If it is invalid, this raises and nothing changes.

        A feature that cannot follow does not hold the others back. Gives what went wrong with each such feature.
        """
        logs.hide(config.secrets())
        toolbox = features.toolbox(config)
        self.harness.mask.add(config.secrets())  # runs that are under way still use the old ones
        self.harness.config, self.harness.toolbox = config, toolbox
        faults = []
        for reload in self.reloaders:
            try:
                await reload()
            except Exception as error:
                log.error("A feature could not follow the reload.", exc_info=error)
                faults.append(logs.masked(f"A feature could not follow the reload: {error}"))
        await self.store.insist(turns.wake_held, "daily")  # the caps may have been raised
        await self.membership.beat()
        self.supervisor.wake()
        return faults


@asynccontextmanager
async def open_node(config: Config, home: Home, *, serving: bool, only: Sequence[str] = ()) -> AsyncIterator[Node]:
    """Start working, for all agents or `only` some. On leaving, stop sources, runs, services, and what they used."""
    for name in only:
        if name not in config.agents:
            raise ConfigError(f"--agent: there is no agent named {name[:200]!r}. {suggest(name, config.agents)}")
    logs.hide(config.secrets())
    toolbox = features.toolbox(config)
    async with AsyncExitStack() as exits:
        store = await open_store(config.store.get_secret_value(), home, config.limits.lease_seconds)
        exits.push_async_callback(store.close)
        harness = Harness(config, toolbox, Masker(config.secrets()), home, store)
        exits.push_async_callback(harness.providers.close)
        supervisor = Supervisor(harness, await store.join(), solo=not serving, only=only)
        node = Node(harness, supervisor, Membership(harness, supervisor), serving, exits)
        try:
            await node.membership.beat()
            if store.shared:
                node.services.start("lease", node.membership.keep)
            await supervisor.reap()
            await features.start(node)
            if serving:
                await store.insist(turns.wake_held, "daily")
            for service in (supervisor.watch_cancels, supervisor.dispatch, supervisor.sweep):
                node.services.start(service.__name__, service)
            yield node
        finally:
            harness.draining = True
            await node.sources.stop()
            await supervisor.drain(node.config.limits.drain_seconds if serving else 0)
            await node.services.stop()
            await supervisor.leave()
