"""Finds the chat messages and the user's words in a span's input or output."""

from collections.abc import Iterator
from typing import Any

from plurai_observability.authoring.traces.spans import Record, first
from plurai_observability.records.messages import (
    Converted,
    UnknownMessage,
    convert_messages,
    role_of,
    text_of,
)
from plurai_observability.records.span_attributes import as_map
from plurai_observability.util.json import parsed, to_jsonable

# Where requests, responses and graph states keep their messages.
_HOLDERS = (
    *("messages", "contents", "message", "input", "inputs", "prompt", "output", "content"),
    *("update", "state", "kwargs", "args", "all_messages"),
)
_ALTERNATIVES = ("generations", "choices", "candidates")
_HISTORY = ("chat_history", "history", "message_history")
_WORDS = (
    *("user_message", "user_input", "message", "question", "input", "query"),
    *("user_prompt", "prompt", "task", "text", "content", "contents"),
)
_REPLY = ("output", "answer", "reply", "response", "result", "message", "text", "content")
_OTHER_ROLES = {"chatbot": "assistant", "agent": "assistant"}


def messages_in(payload: Any, role: str) -> list[Converted]:
    """Without system messages, which are the agent's own. `role` is for one that names none."""
    items = list(_items(to_jsonable(parsed(payload)), role))
    try:
        converted = convert_messages(items, lenient=True)
    except UnknownMessage:
        converted = convert_messages(filter(_is_known, items), lenient=True)
    return [each for each in converted if each.message["role"] != "system"]


def history_in(payload: Any) -> list[Converted]:
    """Earlier messages that are handed over beside the user's words."""
    fields = as_map(payload)
    return messages_in(first(as_map(fields.get("kwargs")) | fields, *_HISTORY), "user")


def words_in(payload: Any) -> str:
    """The text under a key that says it is the user's."""
    fields = as_map(payload)
    return _text_under(as_map(fields.get("kwargs")) | fields, _WORDS)


def texts_in(payload: Any, depth: int = 3) -> Iterator[str]:
    """Each text that a function was called with."""
    value = parsed(payload)
    if isinstance(value, str):
        yield to_jsonable(value)
    elif depth and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item, depth - 1)


def reply_in(payload: Any) -> str:
    if said := [each for each in messages_in(payload, "assistant") if is_from(each, "assistant")]:
        return text_of(said[-1].message)
    if isinstance(payload, str) and not as_map(payload):
        return str(to_jsonable(payload))
    return _text_under(as_map(payload), _REPLY)


def is_from(converted: Converted, role: str) -> bool:
    return bool(converted.message["role"] == role)


def said(role: str, words: str) -> Converted:
    return Converted({"role": role, "content": words})


def _text_under(fields: Record, keys: tuple[str, ...]) -> str:
    return next(
        (str(to_jsonable(fields[key])) for key in keys if isinstance(fields.get(key), str)), ""
    )


def _items(value: Any, role: str) -> Iterator[Any]:
    if isinstance(value, list):
        if role_of(value):
            yield value
            return
        for item in value:
            yield from _items(item, role)
    elif isinstance(value, dict):
        yield from _items_of_map(value, role)


def _items_of_map(value: Record, role: str) -> Iterator[Any]:
    if value.get("kind") in ("request", "response") and "parts" in value:
        yield value
    elif "role" in value or "parts" in value:
        if not _is_tool_definition(value):
            yield _in_known_terms(value, role)
    elif role_of(value) or value.get("object") == "response":
        yield value
    elif isinstance(options := first(value, *_ALTERNATIVES), list):
        while isinstance(options, list) and options:
            options = options[0]
        choice = as_map(options)
        yield from list(_items(choice, role)) or [{"role": role, "content": choice.get("text")}]
    elif "type" in value and "message" not in value and "messages" not in value:
        yield value
    elif "finish_reason" in value and not isinstance(first(value, "message", "content"), dict):
        yield value | {"role": role}
    elif isinstance(contents := value.get("contents"), list) and _are_bare_parts(contents):
        yield {"role": role, "parts": contents}
    else:
        held = (list(_items(parsed(value.get(key)), role)) for key in _HOLDERS)
        yield from next(filter(None, held), ())


def _are_bare_parts(contents: list[Any]) -> bool:
    """Gemini's SDK takes the parts of one message, or plain texts, in place of messages."""
    return bool(contents) and not any("parts" in as_map(each) for each in contents)


def _is_tool_definition(message: Record) -> bool:
    """Langfuse's LangChain handler lists the model's tools as tool messages."""
    content = message.get("content")
    is_schema = isinstance(content, dict) and ("function" in content or "input_schema" in content)
    return message.get("role") == "tool" and is_schema and not message.get("tool_call_id")


def _in_known_terms(message: Record, role: str) -> Record:
    role = str(message.get("role") or role).lower()
    known = message | {"role": _OTHER_ROLES.get(role, role)}
    if "tool_calls" in message:
        known["tool_calls"] = parsed(message["tool_calls"])
    return known


def _is_known(item: Any) -> bool:
    try:
        convert_messages([item], lenient=True)
    except UnknownMessage:
        return False
    return True
