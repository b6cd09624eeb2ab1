"""Turns a framework's message list into OpenAI chat messages."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from plurai_observability.records.events import Message
from plurai_observability.records.messages.content import (
    REASONING_BLOCKS,
    TEXT_BLOCKS,
    block_text,
    block_type,
    content_of,
)
from plurai_observability.records.messages.fields import get, get_list, get_text
from plurai_observability.records.messages.plain import plain_message
from plurai_observability.records.messages.tool_calls import (
    ToolCall,
    listed_tool_calls,
    tool_call,
    tool_result,
)
from plurai_observability.records.messages.usage import NO_USAGE, Usage, read_usage
from plurai_observability.util.json import to_jsonable, to_text

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "tool": "tool",
    "function": "tool",
}
_CHAT_ROLES = ("user", "assistant", "tool", "system")
# Responses items that the provider runs itself, so that one item is both call and result.
_HOSTED_CALLS = frozenset(
    f"{tool}_call"
    for tool in ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")
)
_CALL_SUFFIXES = ("tool_use", "_call")
_RESULT_SUFFIXES = ("tool_result", "_call_output")
# Bookkeeping that sits among messages and says nothing to anyone.
_SILENT_ITEMS = frozenset(
    {"remove", "item_reference", "compaction", "mcp_list_tools"}
    | {"mcp_approval_request", "mcp_approval_response"}
)


class UnknownMessage(ValueError):
    """`item` is no message of any known shape."""

    def __init__(self, item: object) -> None:
        super().__init__(f"a {type(item).__name__} is not a LangChain, OpenAI or Anthropic message")
        self.item = item


@dataclass
class Converted:
    """A clean chat message, and what its source said that a chat message has no place for."""

    message: Message
    id: str | None = None
    usage: Usage = NO_USAGE
    failed: bool = False
    """A tool result that is marked as an error."""


def convert_messages(items: Iterable[object]) -> list[Converted]:
    """Converts messages, whole responses, Responses items and bare content blocks, in any mix.

    Each assistant message is one model call, and each tool result a message of its own. The
    model's reasoning is left out. Raises `UnknownMessage`.
    """
    converted: list[Converted] = []
    output: _Output | None = None
    for item in items:
        if type(item) is dict and output is None and (plain := plain_message(item)):
            converted.append(Converted(plain))
            continue
        item = _unwrap(item)
        kind = get_text(item, "type") or ""
        role = _role(item)
        is_output_message = role == "assistant" and kind == "message" and not get(item, "model")
        if is_output_message or (role is None and _is_output(kind)):
            output = output or _Output()
            output.add_all(_blocks(item) if is_output_message else [item])
        elif kind not in _SILENT_ITEMS:
            if output:
                converted += output.finish()
                output = None
            converted += _convert(item, role, kind)
    return converted + output.finish() if output else converted


def role_of(item: object) -> str | None:
    """The chat role of an unconverted message. None for anything else, a whole response too."""
    if type(item) is dict and "content" in item and (role := item.get("role")) in _CHAT_ROLES:
        return str(role)
    return _role(_unwrap(item))


def is_user_turn(item: object) -> bool:
    """Whether an unconverted item is a user's message, and not tool results in a user's role."""
    return role_of(item) == "user" and not any(map(_is_result, get_list(_unwrap(item), "content")))


class _Output:
    """What one model call produced, gathered block by block."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self._paragraphs = [""]
        self._results: list[Converted] = []

    def add_all(self, blocks: Sequence[object]) -> None:
        self._paragraphs.append("")
        for block in blocks:
            kind = block_type(block)
            if kind in TEXT_BLOCKS:
                # Citations split a sentence over adjacent blocks.
                self._paragraphs[-1] += block_text(block)
                continue
            self._paragraphs.append("")
            if kind == "message":
                self.add_all(_blocks(block))
            elif kind.endswith(_RESULT_SUFFIXES):
                self._results.append(_result(block))
            elif kind.endswith(_CALL_SUFFIXES):
                self._add_call(block, kind)

    def _add_call(self, block: object, kind: str) -> None:
        call = tool_call(block)
        self.calls.append(call)
        if kind in _HOSTED_CALLS:
            self._results.append(result := _result(block))
            result.message["tool_call_id"] = call["id"]

    def finish(self, source: object = None, provider: str | None = None) -> list[Converted]:
        text = "\n\n".join(filter(None, self._paragraphs)) or get_text(source, "refusal") or ""
        message: Message = {"role": "assistant", "content": text}
        # LangChain lists a call beside the content and leaves the provider's block in it too.
        listed = listed_tool_calls(source)
        ids = {call["id"] for call in listed}
        if calls := [call for call in self.calls if call["id"] not in ids] + listed:
            message["tool_calls"] = calls
        if name := get_text(source, "name"):
            message["name"] = name
        usage = read_usage(source, provider)
        return [Converted(message, get_text(source, "id"), usage), *self._results]


def _convert(item: object, role: str | None, kind: str) -> list[Converted]:
    if role == "assistant":
        return _assistant(item, _blocks(item), "anthropic" if kind == "message" else None)
    if role == "tool" or kind.endswith(_RESULT_SUFFIXES):
        return [_result(item)]
    if role:
        return _prompt(item, role)
    if (choices := get_list(item, "choices")) and (message := get(choices[0], "message")):
        converted = _assistant(message, _blocks(message), None)
        converted[0].id, converted[0].usage = get_text(item, "id"), read_usage(item, "openai")
        return converted
    if get(item, "object") == "response":
        return _assistant(item, get_list(item, "output"), "openai")
    raise UnknownMessage(item)


def _assistant(source: object, blocks: Sequence[object], provider: str | None) -> list[Converted]:
    output = _Output()
    output.add_all(blocks)
    return output.finish(source, provider)


def _prompt(item: object, role: str) -> list[Converted]:
    """A user or system message. Anthropic's tool results travel inside a user's."""
    blocks = _blocks(item)
    results = [_result(block) for block in blocks if _is_result(block)]
    rest = [block for block in blocks if not _is_result(block)]
    if results and not rest:
        return results
    return [*results, Converted({"role": role, "content": content_of(rest)}, get_text(item, "id"))]


def _result(source: object) -> Converted:
    message, failed = tool_result(source)
    return Converted(message, get_text(source, "id"), failed=failed)


def _blocks(message: object) -> Sequence[object]:
    content = get(message, "content")
    if content is None:
        return ()
    if isinstance(content, list | tuple):
        return content
    return [content if block_type(content) in TEXT_BLOCKS else to_text(to_jsonable(content))]


def _is_result(block: object) -> bool:
    return block_type(block).endswith(_RESULT_SUFFIXES)


def _is_output(kind: str) -> bool:
    return kind in TEXT_BLOCKS or kind in REASONING_BLOCKS or kind.endswith(_CALL_SUFFIXES)


def _role(item: object) -> str | None:
    name = get_text(item, "role", "type") or ""
    return _ROLES.get(name.lower().removesuffix("chunk").removesuffix("message"))


def _unwrap(item: Any) -> Any:
    """Opens LangChain's `(role, content)` pairs and its two stored forms."""
    if isinstance(item, list | tuple):
        is_pair = len(item) == 2 and isinstance(item[0], str) and item[0] in _ROLES
        return {"role": item[0], "content": item[1]} if is_pair else item
    if isinstance(item, dict) and "content" not in item:
        if "lc" in item and isinstance(item.get("kwargs"), dict) and get_list(item, "id"):
            return {"type": item["id"][-1], **item["kwargs"]}
        if isinstance(item.get("data"), dict) and "type" in item:
            return {**item["data"], "type": item["type"]}
    return item
