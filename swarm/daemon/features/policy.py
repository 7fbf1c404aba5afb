"""Each agent's tools and permissions, approvals, and warnings about secrets."""

from collections.abc import Iterable, Iterator

from swarm.agent import approvals
from swarm.config.document import Key
from swarm.config.root import Config
from swarm.config.tools import Permission
from swarm.core.errors import suggest
from swarm.core.text import Masker
from swarm.daemon.node import Node
from swarm.tools.permissions import main_argument, permission_of
from swarm.tools.registry import Tool, Toolbox


def tools(config: Config) -> Iterable[Tool]:
    return [approvals.ask_user]


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    for name, agent in config.agents.items():
        for index, tool in enumerate(agent.tools or ()):
            _require_tool(config, ("agents", name, "tools", index), tool, toolbox)
        for tool, permission in agent.permissions.items():
            if tool.partition("__")[0] not in config.mcp:  # a server's tools are known only once it runs
                _require_tool(config, key := ("agents", name, "permissions", tool), tool, toolbox)
                if isinstance(permission, Permission):
                    _check_rules(config, key, permission, toolbox.select([tool]).values())
        if (shell := toolbox.select(agent.tools or ()).get("shell")) and agent.backend.kind == "local":
            permission = permission_of(agent, shell)
            if permission.default == "allow" or permission.allow:
                yield (
                    f"The agent {name} may run shell commands on `local` without asking. They can reach whatever the "
                    "daemon's user can, this file and the state folder included. `backend: sandbox` confines them."
                )
    if any(len(secret.get_secret_value()) < Masker.SHORTEST for secret in config.mask):
        yield f"A value under `mask` has fewer than {Masker.SHORTEST} characters, so it is not masked."


async def start(node: Node) -> None:
    node.harness.outfitters.append(approvals.outfit)
    node.harness.gates.append(approvals.gate)
    node.harness.timers.append(approvals.timer)


def _require_tool(config: Config, key: Key, tool: str, toolbox: Toolbox) -> None:
    if tool not in toolbox.names:
        server = tool.partition("__")[0]
        hint = f"Give the agent `mcp: [{server}]`." if server in config.mcp else suggest(tool, toolbox.names)
        raise config.document.error(key, f"there is no tool named {tool!r}. {hint}")


def _check_rules(config: Config, key: Key, permission: Permission, tools: Iterable[Tool]) -> None:
    """A rule on a misspelt argument would never match, and a denial would lapse unnoticed."""
    known = [name for tool in tools if main_argument(tool) for name in tool.parameters["properties"]]
    for verdict, rules in (("allow", permission.allow), ("ask", permission.ask), ("deny", permission.deny)):
        for index, rule in enumerate(rules):
            for name in rule:
                if name not in known and (name or not known):
                    problem = f"has no argument {name!r}. {suggest(name, known)}" if known else "takes no arguments."
                    raise config.document.error((*key, verdict, index), f"{key[-1]} {problem}")
