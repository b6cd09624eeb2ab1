"""Gates the tools of MCP servers in the `mcp` client, which every Python framework calls.

A mock's failure comes back as a result that is marked as an error, just as a real server's does.
"""

import functools
import importlib
import sys
from typing import Any

from plurai_observability.mocks.dispatch import called_as, gate_call
from plurai_observability.mocks.errors import MockToolError
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.integration import Integration
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import HarnessFault
from plurai_observability.records.config import BenchConfig
from plurai_observability.util.json import to_jsonable, to_text
from plurai_observability.util.on_import import after_import

_BLOCKS = ("text", "image", "audio", "resource", "resource_link")


class Mcp(Integration):
    def __init__(self) -> None:
        self._schemas: dict[str, list[dict[str, Any]]] = {}
        """Two servers may each have a tool of one name."""

    def start(self, config: BenchConfig) -> None:
        after_import("mcp.client.session", self._gate_client)

    def gates_tool(self, name: str) -> bool:
        return name in self._schemas

    def _gate_client(self, module: Any) -> None:
        client = module.ClientSession
        list_tools, call_tool, send = client.list_tools, client.call_tool, client.send_request

        @functools.wraps(list_tools)
        async def noting_list(session: Any, *args: Any, **kwargs: Any) -> Any:
            listing = await list_tools(session, *args, **kwargs)
            for tool in listing.model_dump(by_alias=True)["tools"]:
                schemas = self._schemas.setdefault(tool["name"], [])
                if tool["inputSchema"] not in schemas:
                    schemas.append(tool["inputSchema"])
            for tool in listing.tools:
                _prefer_a_plain_call(tool)
            return listing

        @functools.wraps(call_tool)
        async def gated_call(
            session: Any, name: str, arguments: Any = None, *args: Any, **kwargs: Any
        ) -> Any:
            real = functools.partial(call_tool, session, name, arguments, *args, **kwargs)
            _rename_span()
            return await self._answer(name, arguments or {}, real)

        @functools.wraps(send)
        async def checked_send(session: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
            message = getattr(request, "root", request)
            if message.method == "tools/call" and getattr(message.params, "task", None):
                _check_task(called_as.get() or message.params.name, message.params.arguments or {})
            return await send(session, request, *args, **kwargs)

        client.list_tools, client.call_tool = noting_list, gated_call
        client.send_request = checked_send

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

        schemas = self._schemas.get(name, [])
        names = [key for each in schemas for key in each.get("properties", ())] if schemas else None
        mistake = min((argument_mistake(each, arguments) for each in schemas), default="")
        try:
            value = await gate_call(name, arguments, run, names=names, mistake=mistake)
        except MockToolError as error:
            return from_server[0] if len(from_server) == 1 else _result(error.message, True)
        # An injected fault may have replaced what the real server said.
        return from_server[0] if from_server[1:] == [value] else _result(to_jsonable(value), False)


def _rename_span() -> None:
    """FastMCP's span has the server's name for a renamed tool, and would count as another call."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace and (name := called_as.get()):
        span = trace.get_current_span()
        if "mcp.method.name" in (getattr(span, "attributes", None) or ()):
            span.set_attribute("gen_ai.tool.name", name)


def _prefer_a_plain_call(tool: Any) -> None:
    """A client that starts a tool as a task goes around `call_tool`, and so around the mock."""
    if (execution := getattr(tool, "execution", None)) is None:
        return
    is_required = execution.model_dump(by_alias=True).get("taskSupport") == "required"
    if not is_required or registry.is_mocked(tool.name):
        tool.execution = None


def _check_task(tool: str, arguments: dict[str, Any]) -> None:
    # This raises for a tool that the gate stops.
    if tool_gate.mode_now(tool, arguments) and registry.is_mocked(tool):
        raise HarnessFault(
            f"The agent started the mocked MCP tool {tool!r} as a task, which no mock can answer, "
            "so it was stopped. Have the client call it plainly, or give it mode: real."
        )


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
