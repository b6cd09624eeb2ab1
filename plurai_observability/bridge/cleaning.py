"""Makes clean data fit for any platform: redacted, storable and of bounded size."""

import json
import re
from typing import Any

from plurai_observability.bridge.traces import Span
from plurai_observability.records.events import Message
from plurai_observability.records.redaction import REDACTED, Redactor
from plurai_observability.records.values import clean, clean_text, to_json, to_text

SMALLEST_CUT = 200
PROSE_LIMIT = 10_000
"""For errors and comments."""
# Within the shortest limit that a platform puts on a name, with room for a prefix.
_NAME_LIMIT = 160
_REASON_LIMIT = 300
# Several platforms read JSON numbers as doubles, in which larger integers run together.
LARGEST_INTEGER = 2**53
_SPAN_OVERHEAD = 600
_UNSTORABLE = re.compile(r"\\u0000|\d{16}")
_MARKER = re.compile(r"… \[cut: (\d+) characters in full\]\Z")
_MARKUP = re.compile(r"<(style|script)\b.*?</\1>|</?[a-z!][^<>]*>", re.DOTALL | re.IGNORECASE)


def storable_text(text: str) -> str:
    """Spells out NUL, which Postgres refuses, and lone surrogates."""
    return clean_text(text).replace("\0", "\\u0000")


class Cleaner:
    def __init__(self, redactor: Redactor, *, record_content: bool, limit: int) -> None:
        self._redactor = redactor
        self.record_content = record_content
        self.limit = limit

    def value(self, value: Any) -> Any:
        """Redacted and storable. Most values already are, and are not walked."""
        if isinstance(value, str):
            return storable_text(self._redactor.text(value))
        if not value or isinstance(value, bool | float):
            return value
        encoded = self._redactor.json(value)
        if REDACTED in encoded:
            value = json.loads(encoded)
        return _storable(value) if _UNSTORABLE.search(encoded) else value

    def content(self, value: Any) -> Any:
        return self.value(value) if self.record_content else None

    def name(self, name: object) -> str:
        return cut_text(self.value(to_text(name)), _NAME_LIMIT - 40, over=_NAME_LIMIT)

    def prose(self, text: object) -> str:
        return cut_text(self.value(to_text(text)), PROSE_LIMIT) if self.record_content else ""

    def reason(self, text: str) -> str:
        """A server's words as one short line that is safe to print."""
        plain = _MARKUP.sub(" ", self._redactor.text(text)[:20_000])
        line = " ".join("".join(c if c.isprintable() else " " for c in plain).split())
        return line if len(line) <= _REASON_LIMIT else line[:_REASON_LIMIT] + "…"


def cut_text(text: str, limit: int, *, over: int = 0) -> str:
    """Its start, and a marker with its size, which stays true when it is cut again."""
    if len(text) <= max(limit, over):
        return text
    earlier = _MARKER.search(text, max(len(text) - 60, 0))
    if earlier and earlier.start() <= limit:
        return text
    return f"{text[:limit]}… [cut: {earlier[1] if earlier else len(text)} characters in full]"


def cut(value: Any, limit: int) -> Any:
    """A structure that is too long becomes the start of its JSON text."""
    if not isinstance(value, str | list | dict):
        return value
    text = to_text(value)
    return cut_text(text, limit) if len(text) > limit else value


def cut_span(span: Span, limit: int) -> None:
    """Cuts each of its values to `limit` characters, and measures it. Messages stay messages."""
    span.size = _size(span)
    if span.size - _SPAN_OVERHEAD <= limit:
        return
    if span.kind == "model":
        span.input = span.input and _cut_messages(span.input, limit)
        span.output = span.output and _cut_messages([span.output], limit)[0]
    else:
        span.input, span.output = cut(span.input, limit), cut(span.output, limit)
    span.messages = _cut_messages(span.messages, limit)
    span.metadata = {key: cut(value, limit) for key, value in span.metadata.items()}
    span.error = span.error and cut_text(span.error, limit)
    span.size = _size(span)


def _size(span: Span) -> int:
    values = (span.input, span.output, span.messages, span.metadata, span.error)
    return _SPAN_OVERHEAD + len(to_json(values))


def _cut_messages(messages: list[Message], limit: int) -> list[Message]:
    if len(to_text(messages)) <= limit:
        return messages
    share = max(limit // len(messages), SMALLEST_CUT)
    return [_cut_message(message, share) for message in messages]


def _cut_message(message: Message, limit: int) -> Message:
    shortened = {key: cut(value, limit) for key, value in message.items()}
    if calls := message.get("tool_calls"):
        shortened["tool_calls"] = [
            call | {"function": {key: cut(part, limit) for key, part in call["function"].items()}}
            for call in calls
        ]
    return shortened


def _storable(value: Any) -> Any:
    if isinstance(value, str):
        return storable_text(value)
    if isinstance(value, list):
        return [_storable(item) for item in value]
    if isinstance(value, dict):
        return {storable_text(key): _storable(item) for key, item in value.items()}
    if isinstance(value, int) and abs(value) > LARGEST_INTEGER:
        return str(value)
    return value


def parsed(value: Any) -> Any:
    """The structure in a string of JSON, as clean data; anything else as it is."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            return clean(json.loads(value))
        except (ValueError, RecursionError):
            return value
    return value
