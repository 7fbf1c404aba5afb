"""The bus: a subscriber for each agent, and the outbox's lanes that lead to it."""

from functools import partial

from swarm.bus import make_bus
from swarm.bus.base import Bus
from swarm.core.task import Origin, parse_task
from swarm.daemon.desk import Desk
from swarm.daemon.intake import admit
from swarm.daemon.node import Node


async def start(node: Node) -> None:
    if not node.serving:
        return
    node.parts["bus"] = bus = make_bus(node.config)
    node.exits.push_async_callback(bus.close)
    node.relay("task", lambda letter: bus.publish(bus.subjects.task(letter.address), letter.payload))
    node.relay("result", lambda letter: bus.publish(bus.subjects.result(letter.address), letter.payload))
    node.relay("reply", lambda letter: bus.publish(letter.address, letter.payload))
    node.relay("subject", lambda letter: bus.publish(letter.address, letter.payload))
    for agent in node.config.agents:
        node.sources.start(f"subscriber {agent}", partial(_subscribe, node, bus, agent))


async def _subscribe(node: Node, bus: Bus, agent: str) -> None:
    async with bus.subscribe(bus.subjects.task(agent)) as deliveries:
        async for delivery in deliveries:
            await admit(Desk.of(node), agent, parse_task(delivery.payload), Origin("bus"))
            await delivery.ack()
