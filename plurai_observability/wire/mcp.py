"""The server's side of MCP over HTTP, for a server that has tools and nothing else.

It keeps no session and streams nothing, so each POST gets one JSON body.
"""

import json
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any, Protocol

from plurai_observability.util.version import __version__

# The revisions that allow such a server.
_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_PARSE_ERROR = -32700
_INVALID_REQUEST = -32600
_METHOD_NOT_FOUND = -32601
_INVALID_PARAMS = -32602


class McpTools(Protocol):
    def list_tools(self) -> Iterable[Mapping[str, Any]]:
        """The `name`, `description` and `parameters` of each tool."""

    def call_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """MCP's own result, with its `content` blocks."""


def answer_mcp(method: str, body: bytes, name: str, tools: McpTools) -> tuple[HTTPStatus, str]:
    """The status and the JSON text that answer an HTTP request to the server called `name`."""
    if method != "POST":
        # This tells a client that no notifications are streamed, and that no session needs ending.
        return HTTPStatus.METHOD_NOT_ALLOWED, ""
    try:
        received = json.loads(body)
    except (ValueError, RecursionError):
        error = _error(_PARSE_ERROR, "The body is not JSON.")
        return HTTPStatus.BAD_REQUEST, json.dumps({"jsonrpc": "2.0", "id": None, **error})
    is_batch = isinstance(received, list)
    answers = [
        {"jsonrpc": "2.0", "id": message["id"], **_answer(message, name, tools)}
        if isinstance(message, dict)
        else {"jsonrpc": "2.0", "id": None, **_error(_INVALID_REQUEST, "Send a JSON object.")}
        for message in (received if is_batch else [received])
        if not isinstance(message, dict) or ("id" in message and "method" in message)
    ]
    if not answers:
        return HTTPStatus.ACCEPTED, ""
    return HTTPStatus.OK, json.dumps(answers if is_batch else answers[0])


def _answer(message: dict[str, Any], name: str, tools: McpTools) -> dict[str, Any]:
    result: dict[str, Any]
    match message["method"], message.get("params") or {}:
        case "initialize", dict(params):
            asked = params.get("protocolVersion")
            result = {
                "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": name, "version": __version__},
            }
        case "ping", _:
            result = {}
        case "tools/list", _:
            result = {"tools": list(map(_listed, tools.list_tools()))}
        case "tools/call", {"name": str(tool), "arguments": dict(arguments)}:
            result = tools.call_tool(tool, arguments)
        case "tools/call", {"name": str(tool), **rest} if not rest.get("arguments"):
            result = tools.call_tool(tool, {})
        case "tools/call", _:
            return _error(_INVALID_PARAMS, "Give the tool's name, and its arguments as an object.")
        case _:
            return _error(_METHOD_NOT_FOUND, "Method not found")
    return {"result": result}


def _listed(tool: Mapping[str, Any]) -> dict[str, Any]:
    schema = tool["parameters"]
    return {"name": tool["name"], "description": tool["description"], "inputSchema": schema}


def _error(code: int, message: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": message}}
