"""The three kinds of App: Python, MCP and OpenAPI."""
