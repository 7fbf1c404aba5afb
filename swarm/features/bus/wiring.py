"""The bus: its connection, its listeners, and the outbox's lanes that lead to it."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from swarm.bus.base import Subscriptions
from swarm.bus.link import Link
from swarm.config.broker import Broker
from swarm.config.root import Config
from swarm.daemon.node import Node
from swarm.daemon.relay import Sender, relay, unless_silent
from swarm.daemon.wiring import Wiring
from swarm.features.bus import control, sending, triggers
from swarm.features.bus.tasks import Subscriber
from swarm.store import kv
from swarm.tools.registry import Toolbox

_FIRST_ATTEMPT_SECONDS = 3


def check(config: Config, toolbox: Toolbox) -> Iterable[str]:
    for key in ("nkey", "credentials", "ca", "cert", "key"):
        if (path := getattr(config.bus, key)) and not path.is_file():
            raise config.document.error(("bus", key), f"there is no file at {path}")
    for (agent, name), subject in _triggers(config).items():
        if config.bus.subjects.is_own(subject):
            problem = "is one of swarm's own subjects, on which runs would trigger one another for ever"
            raise config.document.error(("agents", agent, "triggers", name, "subject"), problem)
        if config.bus.kind == "embedded":
            yield f"Trigger {name} of {agent} hears nothing from outside: the bus is embedded. Set `bus` to a broker."


async def start(node: Node) -> None:
    if not node.serving:
        return
    connection = _Connection(node)
    node.parts["bus"] = connection.link
    node.reporters["bus"] = connection.report
    node.ready_checks["broker"] = lambda: connection.link.bus is not None
    await node.follow_config(connection.apply)
    for lane in sending.LANES:
        send: Sender = partial(sending.send, connection.link)
        send = unless_silent(send) if lane == "subject" else send  # on the others a program waits for any answer
        if node.store.shared:
            node.services.start(f"relay {lane}", partial(_relay_while_connected, node, connection.link, lane, send))
        else:
            node.relay(lane, send)


async def _relay_while_connected(node: Node, link: Link, lane: str, send: Sender) -> None:
    """A host that cannot reach the broker leaves the messages to those that can."""
    await link.use(lambda _: relay(node.store, lane, send, node.membership))


class _Connection:
    def __init__(self, node: Node) -> None:
        self.link = Link()
        self._node = node
        self._subscriber = Subscriber(node)
        self._applied: tuple[Broker, Subscriptions] | None = None

    async def apply(self) -> None:
        """Connect anew if what the connection depends on has changed."""
        node, link, broker = self._node, self.link, self._node.config.bus
        wanted = Subscriptions(sorted(node.config.agents), _triggers(node.config))
        if self._applied == (broker, wanted):
            return
        subscriptions = Subscriptions(
            wanted.agents, wanted.triggers, await self._retired(), await self._former_triggers()
        )
        await node.sources.stop("bus ")
        await node.services.stop("bus ")
        self._applied = broker, wanted
        link.tried.clear()
        node.services.start("bus connection", partial(link.keep, broker, subscriptions))
        node.services.start("bus control", partial(link.attend, partial(control.listen, node, self._subscriber)))
        if broker.events and broker.url:
            node.services.start("bus events", partial(link.attend, partial(sending.publish_events, node.harness)))
        node.sources.start("bus tasks", partial(link.attend, self._subscriber.listen))
        for agent, name in subscriptions.triggers:
            listener = partial(triggers.listen, node, agent, name)
            node.sources.start(f"bus trigger {agent} {name}", partial(link.attend, listener))
        if subscriptions.triggers:
            node.sources.start("bus firings", partial(triggers.fire, node))
        # With the broker up, whoever sees the daemon ready may publish at once.
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_ATTEMPT_SECONDS):
                await link.tried.wait()

    async def report(self) -> object:
        broker = self._node.config.bus
        return {
            "kind": broker.kind,
            "connected": self.link.bus is not None,
            "servers": broker.url,
            "trouble": self.link.trouble,
            "dropped_by_triggers": await self._node.store.read(kv.counted, "triggers:dropped"),
        }

    async def _retired(self) -> list[str]:
        """Agents that have left the configuration. With a shared store, another daemon may have them still."""
        config, store = self._node.config, self._node.store
        if config.bus.kind != "nats" or store.shared:
            return []
        ever = {*(await store.read(kv.get, "bus:agents") or ()), *config.agents}
        await store.write(kv.put, "bus:agents", sorted(ever), retry=True)
        return sorted(ever - set(config.agents))

    async def _former_triggers(self) -> list[tuple[tuple[str, str], str]]:
        config, store = self._node.config, self._node.store
        if config.bus.kind != "mqtt":
            return []
        present = set(_triggers(config).items())
        known = {((agent, name), pattern) for (agent, name), pattern in await store.read(kv.get, "bus:triggers") or ()}
        if present - known:
            await store.write(kv.put, "bus:triggers", sorted(known | present), retry=True)
        return sorted(known - present)


def _triggers(config: Config) -> dict[tuple[str, str], str]:
    return {
        (agent, name): trigger.subject
        for agent, settings in config.agents.items()
        for name, trigger in settings.triggers.items()
    }


WIRING = Wiring(check=check, start=start)
