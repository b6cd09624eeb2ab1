"""`plurai init`: writes a sample bench, or one around an existing agent or MCP server."""
