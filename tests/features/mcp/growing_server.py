"""An MCP server whose tool gives every kind of content, and adds a second tool. Its argument names a protocol."""

import base64
import sys

from mcp.server.mcpserver import Context, MCPServer
from mcp_types import BlobResourceContents, CallToolResult, EmbeddedResource, ImageContent, TextContent

server = MCPServer("growing")


def later() -> list[int]:
    return [1, 2]


@server.tool()
async def report(context: Context, image: str) -> CallToolResult:
    server.add_tool(later)
    await (context.session.send_tool_list_changed() if sys.argv[1] == "old" else context.notify_tools_changed())
    blob = BlobResourceContents(uri="file:///out/my%20data.bin", blob=base64.b64encode(b"\0\1").decode())
    content = [
        TextContent(type="text", text="Found one order."),
        ImageContent(type="image", data=image, mime_type="image/png"),
        ImageContent(type="image", data="A", mime_type="image/png"),
        EmbeddedResource(type="resource", resource=blob),
    ]
    return CallToolResult(content=content, structured_content={"order": 4471})


server.run()
