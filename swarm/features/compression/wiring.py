"""Gives runs their compressor, and the `recall` tool."""

from swarm.config.root import Config
from swarm.daemon.checks import check_model
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.compression.compressor import Compressor, compact, hide_request
from swarm.features.compression.recall import recall
from swarm.tools.registry import Toolbox


def check(config: Config, toolbox: Toolbox) -> None:
    for name, agent in config.agents.items():
        if agent.compression.model:
            check_model(config, ("agents", name, "compression", "model"), name, agent.compression.model)


async def start(node: Node) -> None:
    node.harness.hooks.compressor = Compressor()
    node.harness.hooks.after_begin.append(hide_request)
    node.harness.hooks.before_request.append(compact)


WIRING = Wiring(tools=lambda _: [recall], check=check, start=start)
