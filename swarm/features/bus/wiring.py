"""The bus: its connection, its listeners, and the outbox's lanes that lead to it."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from swarm.bus.base import StreamSource, Subscriptions
from swarm.bus.link import Link
from swarm.config.broker import Broker
from swarm.config.root import Config
from swarm.config.triggers import Trigger
from swarm.daemon.node import Node
from swarm.daemon.relay import Sender, relay, unless_silent
from swarm.daemon.wiring import Wiring
from swarm.features.bus import control, firings, sending, triggers
from swarm.features.bus.tasks import Subscriber
from swarm.store import kv
from swarm.tools.registry import Toolbox

_FIRST_ATTEMPT_SECONDS = 3


def check(config: Config, toolbox: Toolbox) -> Iterable[str]:
    for key in ("nkey", "credentials", "ca", "cert", "key"):
        if (path := getattr(config.bus, key)) and not path.is_file():
            raise config.document.error(("bus", key), f"there is no file at {path}")
    for (agent, name), trigger in _triggers(config).items():
        yield from triggers.check(config, agent, name, trigger)
    readers: dict[tuple[str, str], tuple[str, str]] = {}
    for (agent, name), source in _streams(config).items():
        if (first := readers.setdefault((source.stream, source.consumer), (agent, name))) != (agent, name):
            problem = f"would share the consumer {source.consumer} with the trigger {first[1]} of {first[0]}"
            raise config.document.error(("agents", agent, "triggers", name), f"{problem}. Give it its own `consumer`")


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
        self._listeners: dict[tuple[str, str], triggers.Listener] = {}
        self._applied: tuple[Broker, Subscriptions] | None = None

    async def apply(self) -> None:
        """Connect anew if what the connection depends on has changed."""
        node, link, broker = self._node, self.link, self._node.config.bus
        wanted = Subscriptions(sorted(node.config.agents), _patterns(node.config), streams=_streams(node.config))
        if wanted.streams:
            await node.store.write(firings.reconsider, retry=True)
        if self._applied == (broker, wanted):
            return
        subscriptions = replace(wanted, retired=await self._retired(), former_triggers=await self._former_triggers())
        await node.sources.stop("bus ")
        await node.services.stop("bus ")
        self._applied = broker, wanted
        link.tried.clear()
        node.services.start("bus connection", partial(link.keep, broker, subscriptions))
        node.services.start("bus control", partial(link.attend, partial(control.listen, node, self._subscriber)))
        if broker.events and broker.url:
            node.services.start("bus events", partial(link.attend, partial(sending.publish_events, node.harness)))
        node.sources.start("bus tasks", partial(link.attend, self._subscriber.listen))
        self._listeners = {key: triggers.Listener(node, *key) for key in _triggers(node.config)}
        for (agent, name), listener in self._listeners.items():
            node.sources.start(f"bus trigger {agent} {name}", partial(link.attend, listener.listen))
        if self._listeners or await node.store.read(firings.next_due, wanted.agents) is not None:
            node.sources.start("bus firings", partial(triggers.fire, node))
        # With the broker up, whoever sees the daemon ready may publish at once.
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_ATTEMPT_SECONDS):
                await link.tried.wait()

    async def report(self) -> object:
        broker, listeners = self._node.config.bus, self._listeners.items()
        return {
            "kind": broker.kind,
            "connected": self.link.bus is not None,
            "servers": broker.url,
            "trouble": self.link.trouble,
            "unread_streams": [f"({name}) {each.trouble}" for (_, name), each in listeners if each.trouble],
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
        present = set(_patterns(config).items())
        known = {((agent, name), pattern) for (agent, name), pattern in await store.read(kv.get, "bus:triggers") or ()}
        if present - known:
            await store.write(kv.put, "bus:triggers", sorted(known | present), retry=True)
        return sorted(known - present)


def _triggers(config: Config) -> dict[tuple[str, str], Trigger]:
    return {
        (agent, name): each for agent, settings in config.agents.items() for name, each in settings.triggers.items()
    }


def _patterns(config: Config) -> dict[tuple[str, str], str]:
    return {key: trigger.subject for key, trigger in _triggers(config).items() if not trigger.stream}


def _streams(config: Config) -> dict[tuple[str, str], StreamSource]:
    prefix = config.bus.prefix.replace(".", "_")
    return {
        key: StreamSource(each.stream, each.consumer or "_".join((prefix, *key)), each.subject, each.start)
        for key, each in _triggers(config).items()
        if each.stream
    }


WIRING = Wiring(check=check, start=start)
