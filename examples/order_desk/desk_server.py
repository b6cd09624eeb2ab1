"""The same desk, as an MCP server. Run as a script, it speaks over stdio."""

from desk import OrderDesk
from fastmcp import FastMCP

desk = OrderDesk()
desk.reset({})

server = FastMCP("order_desk")
server.tool(desk.get_order, annotations={"readOnlyHint": True})
server.tool(desk.cancel_order)

if __name__ == "__main__":
    server.run(show_banner=False)
