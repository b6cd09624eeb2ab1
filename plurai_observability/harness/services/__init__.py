"""Agents that run in another process: their mocks over MCP, and their model calls."""
