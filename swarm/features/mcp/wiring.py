"""MCP servers: each is a service of its own, so one that hangs or dies holds up nothing else."""

import re
from collections.abc import Iterator
from importlib.util import find_spec

from swarm.agent.run import Run, Stop
from swarm.config.extras import needs_extra
from swarm.config.root import Config
from swarm.config.tools import revealed
from swarm.core.waits import Hold, Wait
from swarm.daemon.node import Node
from swarm.daemon.services import Services
from swarm.daemon.wiring import Wiring
from swarm.features.mcp.server import Server
from swarm.store import queue
from swarm.store.steps import Park
from swarm.tools.registry import Toolbox

_POLL_SECONDS = 2.0  # a server that comes up wakes its runs sooner
_FOREIGN_VARIABLE = re.compile(r"\$\{\w+:")  # as in ${env:NAME}, ${input:name} and ${NAME:-default}


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    agents = config.agents.values()
    for name, server in config.mcp.items():
        if server.disabled:
            continue
        key = "mcpServers" if name in config.pasted_servers else "mcp"
        if find_spec("mcp") is None:
            raise config.document.error((key,), needs_extra("MCP", "mcp"))
        if taken := [each for each in toolbox.names if each.startswith(f"{name}__")]:
            raise config.document.error((key, name), f"clashes with the tool {taken[0]!r}. Rename it.")
        if name in toolbox.names and any(name in agent.permissions for agent in agents if name in agent.mcp):
            yield f"`permissions.{name}` binds both swarm's own {name} and the MCP server. To part them, rename that."
        if key == "mcpServers" and not any(name in agent.mcp for agent in agents):
            yield f"No agent has the MCP server {name}. Give one `mcp: [{name}]`."
        url = server.url.get_secret_value() if server.url else ""
        if found := _FOREIGN_VARIABLE.search(
            " ".join([url, *server.args, *revealed(server.env | server.headers).values()])
        ):
            yield f"The MCP server {name} gets {found[0]}… as it is written. swarm fills in only the form ${{NAME}}."


async def start(node: Node) -> None:
    node.parts["mcp"] = servers = Servers(node)
    node.harness.hooks.holds.append(servers.hold)
    node.harness.hooks.provide_tools.append(servers.provide_tools)
    node.harness.hooks.instructions.append(servers.say_which_are_down)
    await node.follow_config(servers.follow_config)


class Servers:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._running: dict[str, Server] = {}
        self._services = Services()
        node.exits.push_async_callback(self._services.stop)

    def get(self, name: str, config: Config) -> Server:
        """A server, which starts now if it has not."""
        if name not in self._running:
            server = self._running[name] = Server(name, config, self._node.home)
            self._services.start(f"MCP server {name}", server.serve)
            self._services.start(f"first start of {name}", lambda: self._wake_runs(server))
        return self._running[name]

    async def follow_config(self) -> None:
        """A lone run starts only the servers that it needs; the daemon starts all that its agents name."""
        config = self._node.config
        wanted = {name: config.mcp[name] for agent in config.agents.values() for name in agent.mcp}
        if stale := [name for name, server in self._running.items() if wanted.get(name) != server.settings]:
            self._running = {name: server for name, server in self._running.items() if name not in stale}
            await self._services.stop_named([f"{s} {name}" for name in stale for s in ("MCP server", "first start of")])
        if wanted:
            self._node.reporters["mcp"] = self.report
        for name in wanted if self._node.serving else ():
            self.get(name, config)

    def hold(self, agent: str) -> Hold | None:
        for name in self._node.config.agents[agent].mcp:
            if name in self._running and not self._running[name].tried.is_set():
                return Hold(Wait.TOOL_SERVER, f"the first start of the MCP server {name}")
        return None

    async def provide_tools(self, run: Run) -> None:
        """A run waits, without a slot, for a server's first start, and for no later one."""
        for name in run.agent.mcp:
            server = self.get(name, run.config)
            if not server.tried.is_set() and not run.lease.recoveries:  # parking would clear its count of crashes
                raise Stop(Park(Wait.TOOL_SERVER, _POLL_SECONDS, queued=not run.conversation.turn))
            await server.tried.wait()
            run.tools |= server.tools

    async def say_which_are_down(self, run: Run) -> str:
        down = [name for name in run.agent.mcp if name in self._running and self._running[name].trouble]
        return f"[swarm] These tool servers are down at present: {', '.join(down)}." if down else ""

    async def report(self) -> dict[str, str]:
        return {
            name: server.trouble or (f"{len(server.tools)} tools" if server.tried.is_set() else "starting")
            for name, server in self._running.items()
        }

    async def _wake_runs(self, server: Server) -> None:
        await server.tried.wait()
        await self._node.store.write(queue.wake_held, Wait.TOOL_SERVER, retry=True)
        self._node.supervisor.wake()


WIRING = Wiring(check=check, start=start)
