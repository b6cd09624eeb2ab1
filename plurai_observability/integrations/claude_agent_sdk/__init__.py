"""Confines an agent built on claude_agent_sdk to its trial, and reads its messages."""
