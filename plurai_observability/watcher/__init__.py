"""Records an agent's model calls where they leave the process: in its HTTP client.

A call is known by its path and body, never by its host, so gateways and local servers count. Each
client is hooked when it is imported, and every other request passes untouched. A stream reaches the
agent as it arrives, and an error in the watcher never reaches the agent.
"""

from plurai_observability.watcher.calls import CallLog, install

__all__ = ["CallLog", "install"]
