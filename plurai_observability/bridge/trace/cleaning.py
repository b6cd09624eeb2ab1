"""Prepares JSON data for any platform: redacted, storable and of bounded size."""

import json
import re
from typing import Any

import msgspec

from plurai_observability.bridge.trace.types import Span
from plurai_observability.records.events import Message
from plurai_observability.records.redaction import Redactor
from plurai_observability.util.json import dumps, escape_surrogates, to_json

SMALLEST_CUT = 200
PROSE_LIMIT = 10_000
"""For errors and comments."""
# Within the shortest limit that a platform puts on a name, with room for a prefix.
_NAME_LIMIT = 160
_REASON_LIMIT = 300
# Several platforms read JSON numbers as doubles, in which larger integers run together.
LARGEST_INTEGER = 2**53
_SPAN_OVERHEAD = 600
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_MARKER = re.compile(r"… \[cut: (\d+) characters in full\]\Z")
_MARKUP = re.compile(r"<(style|script)\b.*?</\1>|</?[a-z!][^<>]*>", re.DOTALL | re.IGNORECASE)


def to_text(value: object) -> str:
    """JSON data as a reader wants it: text as it is, anything else as JSON on one line.

    Sinks call it several times for each span, so it uses msgspec and not the standard library.
    """
    if isinstance(value, str):
        return value
    try:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    except UnicodeEncodeError:
        # The value holds a lone surrogate, which has yet to be made storable.
        return json.dumps(value, ensure_ascii=False)


def storable_text(text: str) -> str:
    """Spells out NUL, which Postgres refuses, and lone surrogates."""
    return escape_surrogates(text).replace("\0", "\\u0000")


class SpanSanitizer:
    """Every value of a trace passes through it. `limit` is the most characters of one value."""

    def __init__(self, redactor: Redactor, *, record_content: bool, limit: int) -> None:
        self._redactor = redactor
        self.record_content = record_content
        self.limit = limit

    def value(self, value: Any) -> Any:
        """The value, redacted and storable. Most values already are, and are not copied."""
        if isinstance(value, str):
            return storable_text(self._redactor.text(value))
        if not value or isinstance(value, bool | float):
            return value
        return _storable(self._redactor.copy(value)) if self.needs_sanitizing(value) else value

    def needs_sanitizing(self, data: object) -> bool:
        """Checks quickly for secrets, NUL, lone surrogates and integers over 2**53.

        It may return True for clean data. It never returns False for data that has one of them.
        """
        encoded = dumps(data)
        return (
            b"\\u0000" in encoded
            or b"\\ud" in encoded
            or b"0" * 16 in encoded.translate(_DIGITS_AS_ZEROS)
            or self._redactor.may_change(encoded.decode())
        )

    def for_data(self, data: object) -> "SpanSanitizer":
        """A sanitizer for values taken from `data`. One check of it all saves a check of each."""
        kind = SpanSanitizer if self.needs_sanitizing(data) else _SanitizerOfSafeValues
        return kind(self._redactor, record_content=self.record_content, limit=self.limit)

    def content(self, value: Any) -> Any:
        return self.value(value) if self.record_content else None

    def name(self, name: object) -> str:
        text: str = self.value(to_text(name))
        return text if len(text) <= _NAME_LIMIT else cut_text(text, _NAME_LIMIT - 40)

    def prose(self, text: object) -> str:
        return cut_text(self.value(to_text(text)), PROSE_LIMIT) if self.record_content else ""

    def reason(self, text: str) -> str:
        """A server's words as one short line that is safe to print."""
        plain = _MARKUP.sub(" ", self._redactor.text(text)[:20_000])
        line = " ".join("".join(c if c.isprintable() else " " for c in plain).split())
        return line if len(line) <= _REASON_LIMIT else line[:_REASON_LIMIT] + "…"


class _SanitizerOfSafeValues(SpanSanitizer):
    def value(self, value: Any) -> Any:
        return value


def cut_text(text: str, limit: int) -> str:
    """The start of the text, and a marker with its full length, which a second cut keeps."""
    if len(text) <= limit:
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
    span._size = _size(span)
    if span._size - _SPAN_OVERHEAD <= limit:
        return
    if span.kind == "model":
        span.input = span.input and _cut_messages(span.input, limit)
        span.output = span.output and _cut_messages([span.output], limit)[0]
    else:
        span.input, span.output = cut(span.input, limit), cut(span.output, limit)
    span.messages = _cut_messages(span.messages, limit)
    if span.tools and len(to_text(span.tools)) > limit:
        span.tools = [{"name": tool["name"]} for tool in span.tools]
    span.parameters = {key: cut(value, limit) for key, value in span.parameters.items()}
    span.metadata = {key: cut(value, limit) for key, value in span.metadata.items()}
    span.error = span.error and cut_text(span.error, limit)
    span._size = _size(span)


def _size(span: Span) -> int:
    values: tuple[object, ...] = (span.input, span.output, span.messages, span.metadata, span.error)
    if span.kind == "model":
        values += (span.tools, span.parameters)
    encoded = dumps(values)
    # Some SDKs escape everything beyond ASCII.
    return _SPAN_OVERHEAD + len(encoded if encoded.isascii() else to_json(values))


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
