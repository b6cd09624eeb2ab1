"""The shape of a service's request, and where its answer has the reply."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from plurai_observability.mocks.errors import AgentFault
from plurai_observability.mocks.session import HarnessFault
from plurai_observability.records.events import Message
from plurai_observability.records.messages import text_of
from plurai_observability.util.json import loads, to_jsonable, to_text
from plurai_observability.util.wording import listed
from plurai_observability.wire import format_of

CHAT_PATH = "/v1/chat/completions"
CHAT_REQUEST = {"model": "agent", "messages": "{messages}"}
_PLACEHOLDER = re.compile(r"\{([a-z_]+)((?:\.[\w-]+)*)\}")
_NAMES = ("message", "messages", "thread_id", "mcp_url", "context", "channel_inputs")


class Template:
    """JSON data with placeholders. A string that is one placeholder becomes the value itself."""

    def __init__(self, data: Any) -> None:
        self._data = to_jsonable(data)
        self.names = set(_names_in(self._data))
        if unknown := sorted(self.names.difference(_NAMES)):
            known = ", ".join(f"{{{name}}}" for name in _NAMES)
            raise ValueError(f"adapt_service has no placeholder {{{unknown[0]}}}. Use {known}.")

    def filled(self, values: Mapping[str, Any]) -> Any:
        """What is filled in is not searched again, so a user's braces stay text."""

        def value_of(found: re.Match[str]) -> Any:
            try:
                return at_path(values[found[1]], found[2][1:])
            except LookupError:
                raise HarnessFault(f"The scenario has no value for {found[0]}.") from None

        def fill(data: Any) -> Any:
            if isinstance(data, dict):
                return {name: fill(item) for name, item in data.items()}
            if isinstance(data, list):
                return list(map(fill, data))
            if not isinstance(data, str):
                return data
            if whole := _PLACEHOLDER.fullmatch(data):
                return value_of(whole)
            return _PLACEHOLDER.sub(lambda found: to_text(value_of(found)), data)

        return fill(self._data)


def _names_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield from (found[1] for found in _PLACEHOLDER.finditer(data))
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _names_in(item)


def at_path(data: Any, path: str) -> Any:
    """Follows keys and list positions that are joined by dots. Raises LookupError."""
    for step in path.split(".") if path else ():
        if isinstance(data, list) and re.fullmatch("-?[0-9]+", step):
            data = data[int(step)]
        elif isinstance(data, dict):
            data = data[step]
        else:
            raise LookupError(step)
    return data


def in_chat_form(message: Message) -> Message:
    """OpenAI's API takes an image as an `image_url` part, and refuses one in a `file` part."""
    if not isinstance(message.get("content"), list):
        return message

    def part_of(part: dict[str, Any]) -> dict[str, Any]:
        uri = part["file"].get("file_data", "") if part.get("type") == "file" else ""
        is_image = uri.startswith("data:image/")
        return {"type": "image_url", "image_url": {"url": uri}} if is_image else part

    return message | {"content": list(map(part_of, message["content"]))}


def read_reply(path: str | None, content_type: str, body: bytes) -> str:
    """`path` is None for OpenAI's chat API, and empty where the whole body is the reply."""
    if path is None:
        return _chat_reply(content_type, body)
    if not path and "json" not in content_type:
        return body.decode(errors="replace")
    try:
        data = loads(body)
    except ValueError:
        raise HarnessFault(
            f"The service's answer is not JSON, but {content_type or 'of no stated type'}. If the "
            'whole of it is the reply, pass reply="".'
        ) from None
    try:
        reply = at_path(data, path)
    except LookupError:
        if isinstance(data, dict) and data.get("error"):
            raise AgentFault(f"The service answered: {to_text(data['error'])}") from None
        keys = f" Its keys are {listed(data)}." if isinstance(data, dict) and data else ""
        raise HarnessFault(f"The service's answer has no {path!r}.{keys} Correct reply=.") from None
    return "" if reply is None else to_text(reply)


def _chat_reply(content_type: str, body: bytes) -> str:
    chat = format_of(CHAT_PATH)
    assert chat is not None
    if not (b'"choices"' in body or b'"error"' in body):
        raise HarnessFault(
            "The service's answer is not a chat completion. Describe its API with request= and "
            "reply=."
        )
    answer = chat.read_answer(200, content_type, body)
    if answer.error or not answer.complete:
        raise AgentFault(f"The service answered: {answer.error or 'only a part of a stream'}")
    if answer.message.get("tool_calls") and not answer.message.get("content"):
        raise HarnessFault(
            "The service asked its caller to run a tool, as a model does. adapt_service needs an "
            "agent that runs its own tools."
        )
    return text_of(answer.message)
