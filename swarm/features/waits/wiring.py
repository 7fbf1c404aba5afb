"""Gives the toolset `wait`, and has any tool's `Sleep` or `WaitFor` park its run."""

from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.waits import parking, queries
from swarm.features.waits.tools import TOOLS


async def start(node: Node) -> None:
    hooks = node.harness.hooks
    hooks.after_call.append(parking.begin_wait)
    hooks.gates.append(parking.refuse_after_unmet_wait)
    hooks.before_park.append(parking.settle_or_set_alarm)

    async def follow_clock() -> None:
        with node.store.wakeup("clock") as set_back:
            while True:
                await node.store.write(queries.follow_clock, retry=True)
                await set_back.wait()

    if node.serving:
        node.services.start("waits", follow_clock)


WIRING = Wiring(tools=lambda _: TOOLS, start=start)
