"""Turns a provider's or a framework's messages into OpenAI chat messages."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from plurai_observability.records.events import Message
from plurai_observability.records.messages import pydantic_ai, vercel
from plurai_observability.records.messages.blocks import (
    CALL_SUFFIXES,
    REASONING_BLOCKS,
    RESULT_SUFFIXES,
    SILENT,
    STEP_START,
    blocks_of,
    is_readable,
    is_result,
)
from plurai_observability.records.messages.content import (
    ATTACHMENT_BLOCKS,
    TEXT_BLOCKS,
    block_text,
    block_type,
    content_of,
    text_or_name,
)
from plurai_observability.records.messages.fields import get, get_either, get_list, get_text
from plurai_observability.records.messages.plain import plain_message
from plurai_observability.records.messages.reasoning import (
    block_reasoning,
    listed_reasoning,
    split_reasoning,
)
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
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_CHAT_ROLES = ("user", "assistant", "tool", "system")
# Responses items that the provider runs itself, so that one item is both call and result.
_HOSTED_CALLS = frozenset(
    f"{tool}_call"
    for tool in ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")
)


class UnknownMessage(ValueError):
    """`item` is a message, or a block of one, in no known shape."""

    def __init__(self, item: object) -> None:
        kind = get_text(item, "type")
        what = f"a {type(item).__name__}" + (f" of type {kind!r}" if kind else "")
        super().__init__(f"{what} is not a message or a content block in any known shape")
        self.item = item


@dataclass
class Converted:
    """A clean chat message, and what its source said that a chat message has no place for."""

    message: Message
    id: str | None = None
    usage: Usage = NO_USAGE
    failed: bool = False
    """A tool result that is marked as an error."""
    reasoning: str | None = None


def convert_messages(items: Iterable[object], *, lenient: bool = False) -> list[Converted]:
    """Converts messages, whole responses, Responses items and bare content blocks, in any mix.

    Each assistant message is one model call, and each tool result a message of its own. An
    unknown message raises `UnknownMessage`. So does an unknown block, unless `lenient` asks for
    it to be kept as JSON text.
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
            output = output or _Output(lenient)
            output.add_all(blocks_of(item) if is_output_message else [item])
        elif kind not in SILENT:
            if output:
                converted += output.finish()
                output = None
            converted += _convert(item, role, kind, lenient)
    return converted + output.finish() if output else converted


def role_of(item: object) -> str | None:
    """The chat role of an unconverted message. None for anything else, a whole response too."""
    if type(item) is dict and "content" in item and (role := item.get("role")) in _CHAT_ROLES:
        return str(role)
    return _role(_unwrap(item))


def is_user_turn(item: object) -> bool:
    """Whether an unconverted item is a user's message, and not tool results in a user's role."""
    return role_of(item) == "user" and not any(map(is_result, blocks_of(_unwrap(item))))


class _Output:
    """What one model call produced, gathered block by block."""

    def __init__(self, lenient: bool) -> None:
        self._lenient = lenient
        self._calls: list[ToolCall] = []
        self._paragraphs = [""]
        self._thoughts: list[str] = []
        self._results: list[Converted] = []

    def add_all(self, blocks: Sequence[object]) -> None:
        self._paragraphs.append("")
        for block in blocks:
            kind = block_type(block)
            if kind in TEXT_BLOCKS:
                # Citations split a sentence over adjacent blocks.
                self._paragraphs[-1] += block_text(block)
                continue
            if kind == "message":
                self.add_all(blocks_of(block))
            elif kind in REASONING_BLOCKS:
                self._thoughts.append(block_reasoning(block))
            elif kind.endswith(RESULT_SUFFIXES):
                self._results.append(_result(block))
            elif kind.endswith(CALL_SUFFIXES):
                self._add_call(block, kind)
            elif kind in ATTACHMENT_BLOCKS:
                self._paragraphs.append(text_or_name(block))
            elif kind not in SILENT:
                self._paragraphs.append(_unread(block, self._lenient))
            self._paragraphs.append("")

    def _add_call(self, block: object, kind: str) -> None:
        call = tool_call(block)
        self._calls.append(call)
        if kind in _HOSTED_CALLS:
            self._results.append(result := _result(block))
            result.message["tool_call_id"] = call["id"]

    def finish(self, source: object = None, provider: str | None = None) -> list[Converted]:
        text, tagged = split_reasoning("\n\n".join(filter(None, self._paragraphs)))
        instead = get_text(source, "refusal") or get_text(get(source, "audio"), "transcript")
        message: Message = {"role": "assistant", "content": text or instead or ""}
        # LangChain lists a call beside the content and leaves the provider's block in it too.
        listed = listed_tool_calls(source)
        ids = {call["id"] for call in listed}
        if calls := [call for call in self._calls if call["id"] not in ids] + listed:
            message["tool_calls"] = calls
        if name := get_text(source, "name"):
            message["name"] = name
        thoughts = dict.fromkeys([listed_reasoning(source), *self._thoughts, *tagged])
        reasoning = "\n\n".join(filter(None, thoughts)) or None
        usage = read_usage(source, provider)
        return [Converted(message, get_text(source, "id"), usage, False, reasoning), *self._results]


def _convert(item: object, role: str | None, kind: str, lenient: bool) -> list[Converted]:
    if role == "assistant":
        provider = "anthropic" if kind == "message" else None
        return _assistant(item, blocks_of(item), provider, lenient)
    if role == "tool":
        return _results(item)
    if kind.endswith(RESULT_SUFFIXES):
        return [_result(item)]
    if role:
        return _prompt(item, role, lenient)
    if get(item, "object") == "response":
        return _assistant(item, get_list(item, "output"), "openai", lenient)
    if steps := vercel.steps_in(item):
        return convert_messages(steps, lenient=lenient)
    message, provider = _message_in_response(item)
    converted = _assistant(message, blocks_of(message), None, lenient)
    converted[0].id = get_text(item, "id", "response_id", "responseId")
    converted[0].usage = read_usage(item, provider)
    return converted


def _message_in_response(response: object) -> tuple[object, str]:
    """The assistant's message in a provider's whole response, and that provider."""
    if (choices := get_list(response, "choices")) and (message := get(choices[0], "message")):
        return message, "openai"
    if candidates := get_list(response, "candidates"):
        content = get(candidates[0], "content")
        if content is not None or get_either(candidates[0], "finish_reason"):
            return content, "google"
    if get_text(get_either(response, "prompt_feedback"), "block_reason", "blockReason"):
        return None, "google"
    if _role(message := get(get(response, "output"), "message")) == "assistant":
        return message, "aws"
    if isinstance(get(response, "done"), bool):
        if _role(message := get(response, "message")) == "assistant":
            return message, "ollama"
        if isinstance(text := get(response, "response"), str):
            return {"content": text, "thinking": get(response, "thinking")}, "ollama"
    raise UnknownMessage(response)


def _assistant(
    source: object, blocks: Sequence[object], provider: str | None, lenient: bool
) -> list[Converted]:
    calls: list[list[object]] = [[]]
    for block in blocks:
        if block_type(block) != STEP_START:
            calls[-1].append(block)
        elif calls[-1]:
            calls.append([])
    converted: list[Converted] = []
    for call in calls:
        output = _Output(lenient)
        output.add_all(call)
        converted += output.finish(source if call is calls[-1] else None, provider)
    return converted


def _prompt(item: object, role: str, lenient: bool) -> list[Converted]:
    """A user or system message. Several providers' tool results travel inside a user's."""
    blocks = blocks_of(item)
    others = [_result(block) for block in blocks if is_result(block)] + [
        Converted({"role": "system", "content": block_text(block)})
        for block in blocks
        if block_type(block) == "system"
    ]
    rest = list(_said(blocks, lenient))
    if others and not rest:
        return others
    return [*others, Converted({"role": role, "content": content_of(rest)}, get_text(item, "id"))]


def _said(blocks: Sequence[object], lenient: bool) -> Iterator[object]:
    for block in blocks:
        if not is_readable(block):
            yield _unread(block, lenient)
        elif not is_result(block) and block_type(block) not in (*SILENT, "system"):
            yield block


def _unread(block: object, lenient: bool) -> str:
    if not lenient:
        raise UnknownMessage(block)
    return to_text(to_jsonable(block))


def _results(message: object) -> list[Converted]:
    """A tool's message is one result, unless it lists several as blocks."""
    listed = get_list(message, "parts") or get_list(message, "content")
    blocks = blocks_of(message) if listed else ()
    # A message that names its call is a result even if its data looks like bookkeeping.
    if listed and all(map(is_result, blocks)) and (blocks or not get(message, "tool_call_id")):
        return [_result(block) for block in blocks]
    if listed and get(message, "content") is None:
        texts = [text_or_name(block) if is_readable(block) else block for block in blocks]
        content = texts[0] if len(texts) == 1 else texts
        return [_result({"tool_call_id": get(message, "tool_call_id"), "content": content})]
    return [_result(message)]


def _result(source: object) -> Converted:
    message, failed = tool_result(source)
    return Converted(message, get_text(source, "id"), failed=failed)


def _is_output(kind: str) -> bool:
    return kind in TEXT_BLOCKS or kind in REASONING_BLOCKS or kind.endswith(CALL_SUFFIXES)


def _role(item: object) -> str | None:
    name = get_text(item, "role", "type") or ""
    return _ROLES.get(name.lower().removesuffix("chunk").removesuffix("message"))


def _unwrap(item: Any) -> Any:
    """Opens LangChain's pairs and stored forms, Pydantic AI's messages and ADK's events."""
    if isinstance(item, list | tuple):
        is_pair = len(item) == 2 and isinstance(item[0], str) and item[0] in _ROLES
        return {"role": item[0], "content": item[1]} if is_pair else item
    if isinstance(item, dict) and "content" not in item:
        if "lc" in item and isinstance(item.get("kwargs"), dict) and get_list(item, "id"):
            return {"type": item["id"][-1], **item["kwargs"]}
        if isinstance(item.get("data"), dict) and "type" in item:
            return {**item["data"], "type": item["type"]}
    if get_list(content := get(item, "content"), "parts") and _role(item) is None:
        fields = {
            name: get_either(item, name) for name in ("id", "usage_metadata", "model_version")
        }
        return fields | {"role": get(content, "role") or "model", "parts": get(content, "parts")}
    return pydantic_ai.plain_form(item) or item
