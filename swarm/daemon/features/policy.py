"""Each agent's tools and permissions."""

from swarm.agent.run import Run
from swarm.config.document import Key
from swarm.config.root import Config
from swarm.core.errors import suggest
from swarm.daemon.node import Node
from swarm.tools.registry import Toolbox


def check(config: Config, toolbox: Toolbox) -> None:
    for name, agent in config.agents.items():
        named: list[tuple[Key, str]] = [(("tools", index), tool) for index, tool in enumerate(agent.tools or ())]
        for key, tool in [*named, *((("permissions", tool), tool) for tool in agent.permissions)]:
            if tool not in toolbox.names:
                message = f"there is no tool named {tool!r}. {suggest(tool, toolbox.names)}"
                raise config.document.error(("agents", name, *key), message)


async def start(node: Node) -> None:
    node.harness.outfitters.append(_apply_permissions)


async def _apply_permissions(run: Run) -> None:
    for name in list(run.tools):
        if run.agent.permissions.get(name, "ask" if name == "shell" else "allow") != "allow":
            run.withhold(name, f"permissions.{name} is not `allow`")
