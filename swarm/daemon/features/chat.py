"""Chat bridges: their connections, and the outbox's lane that leads to them."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from swarm.config.root import Config
from swarm.core.errors import ConfigError, suggest
from swarm.daemon.node import Node
from swarm.store import chats, fleet
from swarm.tools.registry import Toolbox

if TYPE_CHECKING:
    from swarm.bridges.bridge import Bridge


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    for name, bridge in config.bridges.items():
        _check_platform(config, name)
        _check_agents(config, name)
        if not (bridge.allow or bridge.approvers or bridge.pairing):
            yield f"The bridge {name} lets nobody new in: it has no `allow`, and `pairing` is false."


async def start(node: Node) -> None:
    if node.serving:
        wiring = _Wiring(node)
        node.reloaders.append(wiring.apply)
        await wiring.apply()


class _Wiring:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._bridges: dict[str, Bridge] = {}

    async def apply(self) -> None:
        node = self._node
        for name, bridge in list(self._bridges.items()):
            if bridge.suits(node.config.bridges.get(name)):
                bridge.follow(node.config)
            else:
                await node.services.stop_named([_duty(name)])
                del self._bridges[name]
        await node.store.insist(chats.drop_orphans, list(node.config.bridges))
        node.reporters.pop("bridges", None)
        if node.config.bridges:
            node.reporters["bridges"] = self._report
            self._connect()

    def _connect(self) -> None:
        from swarm.bridges.bridge import Bridge

        node = self._node
        for name in node.config.bridges.keys() - self._bridges.keys():
            self._bridges[name] = bridge = Bridge(name, node.harness)
            # Not among the sources, which stop first: the runs that end while the daemon drains are still answered.
            node.only_one(_duty(name), partial(self._hold, bridge), node.services)

    async def _hold(self, bridge: "Bridge") -> None:
        """A bridge's letters are sent by the worker that has its connection."""
        lanes = {chats.LANE: bridge.send, chats.ASIDE_LANE: bridge.bring_in}
        relays = [self._node.relay(lane, sender, under=f"{bridge.name}:") for lane, sender in lanes.items()]
        try:
            await bridge.hold()
        finally:
            await self._node.services.stop_named(relays)

    async def _report(self) -> object:
        node, reports = self._node, {}
        for name, bridge in sorted(self._bridges.items()):
            holder = await node.store.read(fleet.holder, _duty(name))
            reports[name] = await bridge.report() | {"held_by": None if holder == node.supervisor.worker else holder}
        return reports


def _duty(bridge: str) -> str:
    return f"bridge {bridge}"


def _check_platform(config: Config, name: str) -> None:
    from swarm.bridges import platforms

    bridge, key = config.bridges[name], ("bridges", name)
    try:
        adapter = platforms.find(bridge.platform)
    except ConfigError as error:
        raise config.document.error((*key, "platform"), str(error)) from None
    for needed in adapter.needs:
        if not (getattr(bridge, needed, None) or bridge.options.get(needed)):
            raise config.document.error(key, f"{bridge.platform} needs `{needed}`")
    for other_name, other in config.bridges.items():
        if other_name < name and other.platform == bridge.platform:
            if bridge.token and other.token == bridge.token:
                raise config.document.error(key, f"has the token of {other_name}. A bot can serve only one bridge")
            if bridge.platform == "discord" and (other.url, other.gateway_url) != (bridge.url, bridge.gateway_url):
                raise config.document.error(
                    key, f"needs the `url` and `gateway_url` of {other_name}, as both are Discord"
                )


def _check_agents(config: Config, name: str) -> None:
    bridge = config.bridges[name]
    if bridge.agent is None and len(config.agents) > 1 and "main" not in config.agents:
        raise config.document.error(("bridges", name), "needs an `agent`, as there are several and none is 'main'")
    for key, agent in [(("agent",), bridge.agent), *((("routes", chat), to) for chat, to in bridge.routes.items())]:
        if agent is not None and agent not in config.agents:
            problem = f"there is no agent named {agent!r}. {suggest(agent, config.agents)}"
            raise config.document.error(("bridges", name, *key), problem)
