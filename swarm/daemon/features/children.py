"""Delegation, and messages between agents."""

from collections.abc import Iterable, Iterator

from swarm.agent import delegation, messages
from swarm.config.root import Config
from swarm.core.errors import suggest
from swarm.daemon.features.alerts import check_targets
from swarm.daemon.node import Node
from swarm.tools.registry import Tool, Toolbox


def tools(config: Config) -> Iterable[Tool]:
    return [delegation.delegate, messages.send_message]


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    for name, agent in config.agents.items():
        key, settings = ("agents", name, "messages"), agent.messages
        for index, other in enumerate(settings.agents):
            if other not in config.agents:
                message = f"there is no agent named {other!r}. {suggest(other, config.agents)}"
                raise config.document.error((*key, "agents", index), message)
        for label, targets in settings.deliver.items():
            check_targets(config, (*key, "deliver", label), targets)
            if label in settings.agents:
                raise config.document.error((*key, "deliver", label), "is also under messages.agents. Rename it")
        if bool(settings.agents or settings.deliver) != ("send_message" in (agent.tools or ())):
            yield f"The agent {name} cannot send messages: it needs send_message in `tools` and names in `messages`."


async def start(node: Node) -> None:
    node.harness.outfitters += [delegation.outfit, messages.outfit]
