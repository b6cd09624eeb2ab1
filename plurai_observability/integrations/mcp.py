"""Gates the tools of MCP servers in the `mcp` client, which every Python framework calls.

A mock's failure comes back as a result that is marked as an error, just as a real server's does.
"""

import functools
import importlib
from typing import Any

from plurai_observability.mocks.dispatch import gate_call
from plurai_observability.mocks.errors import MockToolError
from plurai_observability.mocks.integration import Integration
from plurai_observability.records.config import BenchConfig
from plurai_observability.util.json import to_jsonable, to_text
from plurai_observability.util.on_import import after_import

_BLOCKS = ("text", "image", "audio", "resource", "resource_link")


class Mcp(Integration):
    def __init__(self) -> None:
        self._schemas: dict[str, dict[str, Any]] = {}

    def start(self, config: BenchConfig) -> None:
        after_import("mcp.client.session", self._gate_client)

    def gates_tool(self, name: str) -> bool:
        return name in self._schemas

    def _gate_client(self, module: Any) -> None:
        client = module.ClientSession
        list_tools, call_tool = client.list_tools, client.call_tool

        @functools.wraps(list_tools)
        async def noting_list(session: Any, *args: Any, **kwargs: Any) -> Any:
            listing = await list_tools(session, *args, **kwargs)
            for tool in listing.model_dump(by_alias=True)["tools"]:
                self._schemas[tool["name"]] = tool["inputSchema"]
            return listing

        @functools.wraps(call_tool)
        async def gated_call(
            session: Any, name: str, arguments: Any = None, *args: Any, **kwargs: Any
        ) -> Any:
            real = functools.partial(call_tool, session, name, arguments, *args, **kwargs)
            return await self._answer(name, arguments or {}, real)

        client.list_tools, client.call_tool = noting_list, gated_call

    async def _answer(self, name: str, arguments: dict[str, Any], real: Any) -> Any:
        from_server: list[Any] = []

        async def run() -> Any:
            from_server.append(await real())
            result = from_server[0].model_dump(by_alias=True, mode="json", exclude_none=True)
            text = "\n".join(block.get("text", "") for block in result.get("content", ()))
            if result.get("isError"):
                raise MockToolError(text)
            from_server.append(text)
            return text

        schema = self._schemas.get(name)
        names = None if schema is None else schema.get("properties", ())
        mistake = argument_mistake(schema, arguments)
        try:
            value = await gate_call(name, arguments, run, names=names, mistake=mistake)
        except MockToolError as error:
            return from_server[0] if len(from_server) == 1 else _result(error.message, True)
        # An injected fault may have replaced what the real server said.
        return from_server[0] if from_server[1:] == [value] else _result(to_jsonable(value), False)


def argument_mistake(schema: dict[str, Any] | None, arguments: dict[str, Any]) -> str:
    """A real server checks arguments first. A mock that broke on them would spare the agent."""
    jsonschema = importlib.import_module("jsonschema")
    try:
        jsonschema.validate(to_jsonable(arguments), schema or {})
    except jsonschema.ValidationError as error:
        return f"Input validation error: {error.message}"
    return ""


def as_tool_result(value: Any, is_error: bool) -> dict[str, Any]:
    """A mock may return MCP's own `content` blocks. Any other value becomes text."""
    blocks = value.get("content") if isinstance(value, dict) else None
    if isinstance(blocks, list) and all(
        isinstance(block, dict) and block.get("type") in _BLOCKS for block in blocks
    ):
        return {"content": blocks, "isError": bool(value.get("is_error") or value.get("isError"))}
    return {"content": [{"type": "text", "text": to_text(value)}], "isError": is_error}


def _result(value: Any, is_error: bool) -> Any:
    types = importlib.import_module("mcp.types")
    return types.CallToolResult.model_validate(as_tool_result(value, is_error))
