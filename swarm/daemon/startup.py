"""Starting a node, and stopping it in order."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from swarm.agent.run import Harness
from swarm.config.home import Home
from swarm.config.root import Config
from swarm.core.errors import ConfigError, suggest
from swarm.core.feature import Feature
from swarm.core.text import Masker
from swarm.daemon import capacity, logs
from swarm.daemon.clock import watch_clock
from swarm.daemon.membership import Membership
from swarm.daemon.node import Node
from swarm.daemon.supervisor import Supervisor
from swarm.daemon.wiring import checked_tools, wirings
from swarm.store import open_store


@asynccontextmanager
async def open_node(
    config: Config, home: Home, features: Sequence[Feature], *, serving: bool, only: Sequence[str] = ()
) -> AsyncIterator[Node]:
    """Start working, for all agents or `only` some. On leaving, stop sources, runs, services, and what they used."""
    for name in only:
        if name not in config.agents:
            raise ConfigError(f"--agent: there is no agent named {name[:200]!r}. {suggest(name, config.agents)}")
    logs.hide(config.secrets())
    toolbox, _ = checked_tools(config, features)
    async with AsyncExitStack() as exits:
        store = await open_store(config.store.get_secret_value(), home, config.limits.lease_seconds)
        exits.push_async_callback(store.close)
        harness = Harness(config, toolbox, Masker(config.secrets()), home, store, await store.join())
        exits.push_async_callback(harness.providers.close)
        harness.providers.attended = not serving
        supervisor = Supervisor(harness, solo=not serving, only=only)
        node = Node(harness, supervisor, Membership(harness, supervisor), features, serving, exits)
        try:
            await _start(node)
            yield node
        finally:
            await _stop(node)


async def _start(node: Node) -> None:
    supervisor = node.supervisor
    await node.membership.beat()
    if node.store.shared:
        node.services.start("lease", node.membership.keep)
    await supervisor.reap()
    for wiring in wirings(node.features):
        if wiring.start:
            await wiring.start(node)
    if node.serving:
        await capacity.reconsider(node.harness)
        node.services.start("clock", partial(watch_clock, node.store))
    for service in (supervisor.watch_cancels, supervisor.dispatch, supervisor.sweep):
        node.services.start(service.__name__, service)


async def _stop(node: Node) -> None:
    node.harness.draining = True
    await node.sources.stop()
    await node.supervisor.drain(node.config.limits.drain_seconds if node.serving else 0)
    try:
        for finish in node.after_runs:
            await finish()
    finally:
        await node.services.stop()
        await node.supervisor.leave()
