"""OpenAI's Responses API."""

from collections.abc import Iterable, Iterator
from typing import Any

from plurai_observability.records.messages import Converted, convert_messages
from plurai_observability.wire.base import Json, Request, WireFormat, maps_in, tool_definition
from plurai_observability.wire.openai_chat import error_body

# Tools that OpenAI defines and the agent runs, each with the name that its calls are recorded by.
_LOCAL_TOOLS = {name: name for name in ("shell", "local_shell", "apply_patch", "computer")} | {
    "computer_use_preview": "computer"
}
_LOCAL_CALLS = {f"{name}_call": name for name in _LOCAL_TOOLS.values()}
_OWN_CALLS = ("function_call", "custom_tool_call", *_LOCAL_CALLS)
# The field of an item that each kind of event adds to.
_DELTAS = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "content",
    "response.function_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "input",
    "response.reasoning_summary_text.delta": "text",
    "response.reasoning_text.delta": "text",
}


class Format(WireFormat):
    call_markers = tuple(f'"{kind}"'.encode() for kind in _OWN_CALLS)

    def _request(self, path: str, body: Json) -> Request | None:
        given, stored_prompt = body.get("input"), type(body.get("prompt")) is dict
        has_input = type(given) in (str, list) or "previous_response_id" in body
        if not (stored_prompt or (has_input and "model" in body)):
            return None
        items: list[object] = []
        if instructions := body.get("instructions"):
            items.append({"role": "system", "content": instructions})
        offered = maps_in(body.get("tools"))
        if type(given) is str:
            items.append({"role": "user", "content": given})
        elif given:
            _add_input(given, items, offered)
        choice = body.get("tool_choice")
        return Request(
            model=body.get("model"),
            stream=bool(body.get("stream")),
            items=items,
            tools=list(_own_tools(offered)),
            forced_tool=choice.get("name") if type(choice) is dict else None,
            continues=body.get("previous_response_id"),
        )

    def _convert_item(self, item: Any) -> list[Converted]:
        if type(item) is not list:
            return super()._convert_item(item)
        output = [{"type": "message", **each} for each in item]
        return self._convert_response({"output": output})

    def _convert_response(self, response: Json) -> list[Converted]:
        output = [item | {"name": _full_name(item)} for item in response["output"]]
        kept = {name: response.get(name) for name in ("id", "model", "usage")}
        return convert_messages([kept | {"object": "response", "output": output}], lenient=True)

    def _gather(self, events: Iterable[Json]) -> tuple[Json, bool]:
        response: Json = {}
        items: dict[object, Json] = {}
        for event in events:
            kind, index = event.get("type"), event.get("output_index")
            response = event.get("response") or response
            if kind in _DELTAS and index in items:
                item, name = items[index], _DELTAS[kind]
                item[name] = (item.get(name) or "") + event["delta"]
            elif kind in ("response.output_item.added", "response.output_item.done"):
                item = event["item"]
                key = item.get("id") or item.get("call_id") or len(items)
                items[key if index is None else index] = item
            elif kind in ("response.completed", "response.incomplete"):
                # Some servers leave the items out of the last event.
                return response | {"output": response.get("output") or [*items.values()]}, True
        return response | {"output": [*items.values()]}, False

    def _tools_called(self, response: Json) -> Iterable[object]:
        calls = (item for item in response["output"] if item.get("type") in _OWN_CALLS)
        return [_LOCAL_CALLS.get(item["type"]) or _full_name(item) for item in calls]

    def _error_body(self, status: int, message: str) -> Json:
        return error_body(status, message)


def _add_input(given: list[Any], items: list[object], offered: list[Json]) -> None:
    """Adds each item, but the adjacent items that one model call wrote as one list."""
    output: list[Json] | None = None
    for item in given:
        kind = item.get("type") or "" if type(item) is dict else None
        if kind is not None and "tools" in item:
            # Tools that are offered in mid-conversation, such as those that a search found.
            offered += maps_in(item["tools"])
        elif kind is not None and (
            item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")
        ):
            if output is None:
                items.append(output := [])
            output.append(item)
        else:
            items.append(item)
            output = None


def _own_tools(offered: list[Json], namespace: object = None) -> Iterator[Json]:
    for tool in offered:
        if tool.get("type") == "namespace":
            yield from _own_tools(maps_in(tool.get("tools")), tool.get("name"))
        elif tool.get("type") in ("function", "custom") and tool.get("name"):
            name = _full_name({"name": tool["name"], "namespace": namespace})
            yield tool_definition(tool | {"name": name}, tool.get("parameters"))
        elif (name := _LOCAL_TOOLS.get(str(tool.get("type")))) and not _is_hosted(tool):
            yield tool_definition({"name": name}, None)


def _is_hosted(tool: Json) -> bool:
    """A shell may run in a container of the provider's."""
    environment = tool.get("environment")
    return type(environment) is dict and environment.get("type") != "local"


def _full_name(item: Json) -> Any:
    """Codex gives an MCP server's name as a namespace, where others put it in the tool's name."""
    namespace = item.get("namespace")
    if isinstance(namespace, str) and namespace.startswith("mcp_"):
        return f"{namespace.rstrip('_')}__{item.get('name')}"
    return item.get("name")
