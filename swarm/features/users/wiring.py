"""Warns of gaps in isolation, and clears the tool caches of a user who is forgotten."""

from collections.abc import Iterable, Iterator
from functools import partial

from swarm.config.root import Config
from swarm.config.tools import DEFAULT_TOOLSETS
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.store.base import Store
from swarm.tools import cache
from swarm.tools.registry import Toolbox


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    yield from _check_tokens(config, toolbox)
    for name, agent in config.agents.items():
        for other in agent.reaches if agent.isolates_users else ():
            if other in config.agents and not config.agents[other].isolates_users:
                yield (
                    f"The agent {name} keeps its users apart, but gives work to {other}, whose workspace and MEMORY.md "
                    f"all users share. Give {other} `isolation: user` too."
                )


def _check_tokens(config: Config, toolbox: Toolbox) -> Iterator[str]:
    tokens = [each for each in config.http.tokens.values() if each.user and each.may("submit")] if config.http else []
    for name, agent in config.agents.items():
        users = {config.user_of(each.user) for each in tokens if name in _reached(config, each.agents or config.agents)}
        if len(users) > 1 and not agent.isolates_users:
            tools = toolbox.select(DEFAULT_TOOLSETS if agent.tools is None else agent.tools).values()
            if any((each.toolset or each.name) in ("files", "shell", "memory") for each in tools):
                yield (
                    f"The tokens of {len(users)} users reach the agent {name}, whose workspace and MEMORY.md they all "
                    f"share. Give {name} `isolation: user`."
                )


def _reached(config: Config, first: Iterable[str]) -> list[str]:
    names = list(first)
    for name in names:
        if agent := config.agents.get(name):
            names += [other for other in agent.reaches if other not in names]
    return names


async def start(node: Node) -> None:
    if node.serving:
        node.services.start("users", partial(_clear_caches, node.store))


async def _clear_caches(store: Store) -> None:
    with store.wakeup("forgotten") as forgotten:
        while True:
            await forgotten.wait()
            cache.clear_all()


WIRING = Wiring(check=check, start=start)
