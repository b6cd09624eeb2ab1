"""Recognises a message that is already in our form, which is most of what plain agents return."""

from typing import Any

from plurai_observability.records.events import Message
from plurai_observability.util.json import escape_surrogates


def plain_message(item: Any) -> Message | None:
    """What the general conversion would give, or None for a dict that holds anything more."""
    role, content, size = item.get("role"), item.get("content"), len(item)
    if type(role) is not str or not (type(content) is str or content is None):
        return None
    if role == "assistant" and content and "<" in content:
        return None  # It may hold reasoning in tags.
    text = escape_surrogates(content) if content else ""
    if size == 2 and "content" in item and role in ("user", "assistant", "system"):
        return {"role": role, "content": text}
    if size != 3 or "content" not in item:
        return None
    if role == "tool" and _is_ascii(call_id := item.get("tool_call_id")):
        return {"role": role, "tool_call_id": call_id, "content": text}
    if role == "assistant" and type(listed := item.get("tool_calls")) is list and listed:
        calls = [_plain_call(call) for call in listed]
        if None not in calls:
            return {"role": role, "content": text, "tool_calls": calls}
    return None


def _plain_call(call: Any) -> dict[str, Any] | None:
    if type(call) is not dict or len(call) != 3 or call.get("type") != "function":
        return None
    call_id, function = call.get("id"), call.get("function")
    if type(function) is not dict:
        return None
    name, arguments = function.get("name"), function.get("arguments")
    if not (_is_ascii(call_id) and _is_ascii(name) and name and type(arguments) is str):
        return None
    function = {"name": name, "arguments": escape_surrogates(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def _is_ascii(value: object) -> bool:
    return type(value) is str and value.isascii()
