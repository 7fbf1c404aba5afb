"""What tools there are, and what each agent may do with them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from swarm.config.agents import Agent
from swarm.config.tools import DEFAULT_TOOLSETS, MAIN_ARGUMENT
from swarm.core.text import Json
from swarm.daemon import wiring
from swarm.daemon.intake import choose_agent
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.daemon.services import cancel_all
from swarm.features.approvals.permissions import main_argument, permission_of
from swarm.features.mcp.server import Server
from swarm.features.mcp.wiring import Servers
from swarm.tools.registry import Tool


@op("list")
async def listing(context: OpContext, agent: str | None = None) -> Json:
    """Each tool for each agent, with the permission `off` if the agent lacks it; and the servers that are down."""
    config = context.config
    toolbox = context.node.harness.toolbox if context.node else wiring.checked_tools(config, context.features)[0]
    agents = {name: config.agents[name] for name in ([choose_agent(context.agents, agent)] if agent else config.agents)}
    tools = []
    async with _servers(context, {name for each in agents.values() for name in each.mcp}) as servers:
        for name, each in agents.items():
            own = toolbox.select(DEFAULT_TOOLSETS if each.tools is None else each.tools)
            own |= {tool.name: tool for server in each.mcp for tool in servers[server].tools.values()}
            tools += [_entry(name, each, tool, key in own) for key, tool in sorted((toolbox.tools | own).items())]
        return {"tools": tools, "down": {name: server.trouble for name, server in servers.items() if server.trouble}}


@asynccontextmanager
async def _servers(context: OpContext, names: set[str]) -> AsyncIterator[dict[str, Server]]:
    """The daemon's servers, or else ones that run just long enough to list their tools."""
    if context.node and isinstance(running := context.node.parts.get("mcp"), Servers):
        servers, own = {name: running.get(name, context.config) for name in names}, []
    else:
        servers = {name: Server(name, context.config, context.home) for name in names}
        own = [asyncio.create_task(server.serve()) for server in servers.values()]
    try:
        for server in servers.values():
            await server.tried.wait()
        yield servers
    finally:
        await cancel_all(own)


def _entry(name: str, agent: Agent, tool: Tool, has_it: bool) -> Json:
    permission, main = permission_of(agent, tool), main_argument(tool) or MAIN_ARGUMENT
    rules = {
        verdict: [{argument or main: pattern for argument, pattern in rule.items()} for rule in each]
        for verdict, each in (("deny", permission.deny), ("ask", permission.ask), ("allow", permission.allow))
        if each
    }
    policy = {"permission": permission.default if has_it else "off", "rules": rules}
    return {"agent": name, **tool.spec, "toolset": tool.toolset, "effect": tool.effect, "cache": tool.cache, **policy}
