"""Checks each agent's permissions, and enforces them on its calls."""

from collections.abc import Iterable, Iterator

from swarm.config.document import Key
from swarm.config.root import Config
from swarm.config.tools import Permission, Permissions
from swarm.core.errors import suggest
from swarm.daemon.checks import check_targets, require_tool
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.approvals import gate
from swarm.features.approvals.permissions import main_argument, permission_of
from swarm.tools.registry import Tool, Toolbox


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    for name, agent in config.agents.items():
        _check_permissions(config, toolbox, ("agents", name, "permissions"), agent.permissions)
        _check_permissions(config, toolbox, ("agents", name, "untrusted", "permissions"), agent.untrusted.permissions)
        yield from check_targets(config, ("agents", name, "approvals", "deliver"), agent.approvals.deliver)
        yield from _ways_around(config, toolbox, name)
        if (shell := toolbox.select(agent.tools or ()).get("shell")) and agent.backend.kind == "local":
            permission = permission_of(agent, shell)
            if permission.default == "allow" or permission.allow:
                commands = "shell commands" if permission.default == "allow" else "the shell commands under `allow`"
                yield (
                    f"The agent {name} may run {commands} on `local` without asking. They can reach whatever the "
                    "daemon's user can, this file and the state folder included. `backend: sandbox` confines them."
                )


async def start(node: Node) -> None:
    node.harness.hooks.restrict_tools.append(gate.withhold_denied)
    node.harness.hooks.gates.append(gate.gate)
    node.harness.hooks.before_park.append(gate.wake_at_expiry)


def _ways_around(config: Config, toolbox: Toolbox, name: str) -> Iterator[str]:
    """Each agent has its own permissions. One that says nothing of a tool is likely an oversight."""
    agent = config.agents[name]
    for other in filter(config.agents.__contains__, agent.reaches):
        theirs = config.agents[other]
        for tool in toolbox.select(theirs.tools or ()).values():
            is_guarded = (own := permission_of(agent, tool)).default != "allow" or own.ask or own.deny
            is_named = any(key in theirs.permissions for key in (tool.name, tool.toolset, tool.permitted_as))
            if is_guarded and agent.permissions and not is_named and permission_of(theirs, tool).default == "allow":
                yield (
                    f"The agent {name} has rules for {tool.name}, but can give work to {other}, which has none. "
                    f"Set agents.{other}.permissions.{tool.name}, if only to `allow`."
                )


def _check_permissions(config: Config, toolbox: Toolbox, key: Key, permissions: Permissions) -> None:
    for tool, permission in permissions.items():
        if tool in toolbox.names or tool.partition("__")[0] not in config.mcp:  # a server's tools are not known yet
            require_tool(config, (*key, tool), tool, toolbox)
            if isinstance(permission, Permission):
                _check_rules(config, (*key, tool), permission, toolbox.select([tool]).values())


def _check_rules(config: Config, key: Key, permission: Permission, tools: Iterable[Tool]) -> None:
    """A rule on a misspelt argument would never match, and a denial would lapse unnoticed."""
    known = [name for tool in tools if main_argument(tool) for name in tool.parameters["properties"]]
    for verdict, rules in (("allow", permission.allow), ("ask", permission.ask), ("deny", permission.deny)):
        for index, rule in enumerate(rules):
            for name in rule:
                if name not in known and (name or not known):
                    problem = f"has no argument {name!r}. {suggest(name, known)}" if known else "takes no arguments."
                    raise config.document.error((*key, verdict, index), f"{key[-1]} {problem}")


WIRING = Wiring(tools=lambda _: [gate.ask_user], check=check, start=start)
