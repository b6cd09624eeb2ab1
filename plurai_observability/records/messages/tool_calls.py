"""Tool calls and their results, in OpenAI's chat form."""

from typing import Any

from plurai_observability.records.events import Message
from plurai_observability.records.messages.content import result_text
from plurai_observability.records.messages.fields import get, get_list, get_text
from plurai_observability.util.json import loads, to_jsonable, to_text

ToolCall = dict[str, Any]

# Where the Responses API's built-in tools keep what they were asked and what they found.
_BUILT_IN_INPUTS = ("action", "queries", "code", "operation", "revised_prompt")
_OUTPUTS = ("error", "output", "outputs", "results", "content")


def tool_call(source: object) -> ToolCall:
    """From a chat or LangChain tool call, an Anthropic block or a Responses item."""
    body = get(source, "function") or get(source, "custom") or source
    kind = get_text(source, "type") or ""
    arguments = _first(body, "arguments", "args", "input")
    if arguments is None:
        arguments = {name: get(body, name) for name in _BUILT_IN_INPUTS if get(body, name)}
    elif kind.startswith("custom"):
        # A custom tool takes free text rather than JSON.
        arguments = {"input": arguments}
    return {
        "id": get_text(source, "call_id", "id") or "",
        "type": "function",
        "function": {
            "name": get_text(body, "name") or kind.removesuffix("_call"),
            "arguments": to_text(to_jsonable(arguments)),
        },
    }


def listed_tool_calls(message: object) -> list[ToolCall]:
    """The calls that a message lists beside its content."""
    calls = [*get_list(message, "tool_calls"), *get_list(message, "invalid_tool_calls")]
    if not calls and (legacy := get(message, "function_call")):
        calls = [legacy]
    if not calls and (raw := get(message, "additional_kwargs")):
        return listed_tool_calls(raw)
    return [tool_call(call) for call in calls]


def tool_result(source: object) -> tuple[Message, bool]:
    """The tool message for any form of result, and whether it is marked as a failure."""
    message = {
        "role": "tool",
        "tool_call_id": get_text(source, "tool_call_id", "tool_use_id", "call_id") or "",
        "content": result_text(_first(source, *_OUTPUTS)),
    }
    if name := get_text(source, "name", "tool_name"):
        message["name"] = name
    failed = get(source, "is_error") or get(source, "error")
    return message, bool(failed) or get(source, "status") in ("error", "failed")


def arguments_of(call: ToolCall) -> dict[str, Any] | None:
    """A converted call's arguments, or None when the model did not write a JSON object."""
    try:
        arguments = loads(call["function"]["arguments"].strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return to_jsonable(arguments) if isinstance(arguments, dict) else None


def _first(source: object, *names: str) -> Any:
    return next((value for name in names if (value := get(source, name)) is not None), None)
