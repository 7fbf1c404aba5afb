"""Warns of isolation that ends at another agent, and clears the tool caches of a user who is forgotten."""

from collections.abc import Iterator
from functools import partial

from swarm.config.root import Config
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.store.base import Store
from swarm.tools import cache
from swarm.tools.registry import Toolbox


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    for name, agent in config.agents.items():
        for other in agent.reaches if agent.isolates_users else ():
            if other in config.agents and not config.agents[other].isolates_users:
                yield (
                    f"The agent {name} keeps its users apart, but gives work to {other}, whose workspace and MEMORY.md "
                    f"all users share. Give {other} `isolation: user` too."
                )


async def start(node: Node) -> None:
    if node.serving:
        node.services.start("users", partial(_clear_caches, node.store))


async def _clear_caches(store: Store) -> None:
    with store.wakeup("forgotten") as forgotten:
        while True:
            await forgotten.wait()
            cache.clear_all()


WIRING = Wiring(check=check, start=start)
