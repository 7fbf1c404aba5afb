"""An MCP server whose one tool has `anyOf` at its schema's root, and gives back its arguments."""

import json

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp_types import CallToolResult, ListToolsResult, TextContent, Tool

BY_IDS = {"properties": {"ids": {"type": "array", "items": {"type": "integer"}}}, "required": ["ids"]}
BY_NAME = {"properties": {"name": {"type": "string"}}, "required": ["name"]}


async def list_tools(context, parameters):
    return ListToolsResult(tools=[Tool(name="find", input_schema={"type": "object", "anyOf": [BY_IDS, BY_NAME]})])


async def call_tool(context, parameters):
    return CallToolResult(content=[TextContent(type="text", text=json.dumps(parameters.arguments))])


async def main():
    server = Server("loose", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(main)
