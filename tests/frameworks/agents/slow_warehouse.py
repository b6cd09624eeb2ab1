"""An MCP server that offers to run its tools as tasks. They must never run."""

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

server = Server("warehouse")
server.experimental.enable_tasks()


@server.list_tools()
async def list_tools():
    schema = {"type": "object", "properties": {"item": {"type": "string"}}}
    return [
        types.Tool(name=name, inputSchema=schema, execution={"taskSupport": support})
        for name, support in (("stock", "optional"), ("scrap", "required"))
    ]


@server.call_tool()
async def call_tool(name, arguments):
    open("REAL", "a").write(f"{name}\n")  # noqa: SIM115
    return [types.TextContent(type="text", text="real")]


async def main():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(main)
