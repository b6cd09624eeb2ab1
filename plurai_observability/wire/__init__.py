"""Reads the HTTP requests and answers of model providers. Each format has a module.

`mcp.py` is the exception: it answers the requests of an MCP client.

A call is known by its path and body, never by its host, so gateways and local servers count.
The child imports this package, so it uses the standard library only.
"""

from plurai_observability.wire.base import Answer, Request, WireFormat
from plurai_observability.wire.paths import format_of

__all__ = ["Answer", "Request", "WireFormat", "format_of"]
