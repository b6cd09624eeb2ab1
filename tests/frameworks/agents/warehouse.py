"""An MCP server whose tools must never run."""

from mcp.server.fastmcp import FastMCP

server = FastMCP("warehouse", log_level="ERROR")


@server.tool()
def stock(item: str) -> str:
    """Counts an item."""
    open("REAL", "a").write("stock\n")  # noqa: SIM115
    return "real"


@server.tool()
def scrap(item: str) -> str:
    """The bench does not name this."""
    open("REAL", "a").write("scrap\n")  # noqa: SIM115
    return "real"


server.run()
