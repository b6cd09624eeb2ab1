"""Puts the mock engine behind an agent's MCP servers."""

import copy
import importlib
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from plurai_observability.integrations.mcp import argument_mistake, as_tool_result
from plurai_observability.mocks.errors import MockToolError, mock_result
from plurai_observability.mocks.handlers import MockCall
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import HarnessFault, Session
from plurai_observability.mocks.waiting import AWAITING
from plurai_observability.util.json import to_jsonable

_JSON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
}


def server_name(name: str) -> str:
    """As the CLI writes it before each of the server's tools, and as it is granted."""
    return "mcp__" + re.sub(r"[^a-zA-Z0-9_-]", "_", name)


def served_by_mocks(
    sdk: Any, session: Session, servers: Mapping[str, Any], granted: frozenset[str]
) -> dict[str, Any]:
    """An in-process server keeps its own tools and schemas. Any other is never started, unless it
    is granted: one that is built from the declared tools takes its place."""
    served = {}
    for name, config in servers.items():
        whole = server_name(name)
        prefix = f"{whole}__"
        declared = sorted(tool for tool in registry.known_tools() if tool.startswith(prefix))
        mocked = list(filter(registry.is_mocked, declared))
        if config.get("type") == "sdk":
            served[name] = {**config, "instance": _routed(config["instance"], session, prefix)}
        elif whole in granted and not mocked:
            served[name] = config
        elif mocked and mocked == declared and whole not in granted:
            tools = [_from_descriptor(sdk, session, tool, prefix) for tool in mocked]
            served[name] = sdk.create_sdk_mcp_server(name, tools=tools)
        else:
            raise HarnessFault(
                f"The MCP server {name!r} runs outside this process, so it is either mocked or "
                f"real as a whole. Declare each of its tools as a mock named {prefix}<tool>, or "
                f'mock none and add "{whole}" to grant.'
            )
    return served


def _routed(server: Any, session: Session, prefix: str) -> Any:
    """A copy of an `mcp` server, of version 1 or 2, with another handler for tool calls."""
    types = importlib.import_module("mcp.types")
    routed = copy.copy(server)
    vars(routed).update({k: dict(v) for k, v in vars(server).items() if type(v) is dict})

    async def answer(params: Any, listing: Any, real: Callable[[], Awaitable[Any]]) -> Any:
        known = prefix + params.name in registry.known_tools()
        tool, args = prefix + params.name if known else params.name, params.arguments or {}
        result = await _answer(session, tool, args, real, _mistake(listing, params.name, args))
        return types.CallToolResult.model_validate(
            {"content": result["content"], "isError": result["is_error"]}
        )

    if hasattr(server, "request_handlers"):
        if old := server.request_handlers.get(types.CallToolRequest):

            async def on_request(request: Any) -> Any:
                listing = await server.request_handlers[types.ListToolsRequest](None)
                result = await answer(request.params, listing, partial(old, request))
                return types.ServerResult(result)

            routed.request_handlers[types.CallToolRequest] = on_request
    elif entry := server.get_request_handler("tools/call"):

        async def on_call(context: Any, params: Any) -> Any:
            listing = await server.get_request_handler("tools/list").handler(context, None)
            return await answer(params, listing, partial(entry.handler, context, params))

        routed.add_request_handler("tools/call", entry.params_type, on_call)
    return routed


def _mistake(listing: Any, name: str, args: dict[str, Any]) -> str:
    tools = listing.model_dump(by_alias=True, exclude_none=True)["tools"]
    return argument_mistake(
        next((t["inputSchema"] for t in tools if t["name"] == name), None), args
    )


async def _answer(
    session: Session,
    tool: str,
    args: dict[str, Any],
    real: Callable[[], Awaitable[Any]] | None = None,
    mistake: str = "",
) -> dict[str, Any]:
    """In the form that an SDK tool returns."""
    mode = registry.mode_of(tool)
    call = MockCall(tool, args, mode=mode, mistake=mistake)
    run = partial(_run, real) if real and call.mode in ("real", "observe") else None
    try:
        value = to_jsonable(mock_result(await session.call(call, AWAITING, run), "raises"))
    except MockToolError as error:
        if run or registry.error_channel(tool) == "raises":
            return _in_sdk_form(as_tool_result(error.message, True))
        value = {"error": error.message}
    return _in_sdk_form(as_tool_result(value, False))


def _in_sdk_form(result: dict[str, Any]) -> dict[str, Any]:
    return {"content": result["content"], "is_error": result["isError"]}


async def _run(real: Callable[[], Awaitable[Any]]) -> dict[str, Any]:
    result = (await real()).model_dump(by_alias=True, mode="json", exclude_none=True)
    if result.get("isError"):
        raise MockToolError("\n".join(block.get("text", "") for block in result["content"]))
    return {"content": result["content"]}


def _from_descriptor(sdk: Any, session: Session, tool: str, prefix: str) -> Any:
    descriptor = registry.descriptor(tool)
    description, args = (descriptor.description, descriptor.args) if descriptor else (tool, {})
    described = {name: a if isinstance(a, dict) else {"type": a} for name, a in args.items()}
    schema = {
        "type": "object",
        "properties": {name: _property(each) for name, each in described.items()},
        "required": [name for name, each in described.items() if each.get("required", True)],
    }
    return sdk.tool(tool.removeprefix(prefix), description, schema)(partial(_answer, session, tool))


def _property(described: dict[str, Any]) -> dict[str, Any]:
    """A descriptor names a type as Python or as JSON Schema does. Any other allows anything."""
    name = str(described.get("type")).partition("[")[0]
    kind = _JSON_TYPES.get(name, name)
    kept = {key: described[key] for key in ("description", "enum") if key in described}
    return kept | ({"type": kind} if kind in _JSON_TYPES.values() else {})
