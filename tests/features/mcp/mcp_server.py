"""An MCP server for the tests: over stdio, or over HTTP on the port that it is given."""

import os
import sys

import anyio
from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

server = MCPServer("own")
calls = []


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def count() -> str:
    calls.append(1)
    return f"call {len(calls)}"


@server.tool(name="env.show")
def environment() -> str:
    return f"{os.getpid()} {dict(os.environ)}"


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


if sys.argv[1:]:
    server.run(sys.argv[2] if sys.argv[2:] else "streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
