"""Delegation."""

from collections.abc import Iterable

from swarm.agent import delegation
from swarm.config.root import Config
from swarm.daemon.node import Node
from swarm.tools.registry import Tool


def tools(config: Config) -> Iterable[Tool]:
    return [delegation.delegate]


async def start(node: Node) -> None:
    node.harness.outfitters.append(delegation.outfit)
