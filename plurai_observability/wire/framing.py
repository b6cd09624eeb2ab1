"""Splits a streamed body into its events. An event that is cut off at the end is left out."""

import json
import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from plurai_observability.util.json import loads

Json = dict[str, Any]

AWS_EVENT_STREAM = "application/vnd.amazon.eventstream"
_SSE_START = re.compile(rb"(\xef\xbb\xbf)?\s*(data|event|id|retry|):")
_ARRAY_START = re.compile(rb"\s*\[")
_OBJECT_START = re.compile(rb"\s*\{")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
# The size of a header's value by its type. The other two types, bytes and text, give their own.
_HEADER_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def is_stream(content_type: str, body: bytes) -> bool:
    """The body counts for more than its label, which some compatible servers get wrong."""
    if "ndjson" in content_type or AWS_EVENT_STREAM in content_type:
        return True
    if _OBJECT_START.match(body):
        return False
    return "event-stream" in content_type or any(
        start.match(body) for start in (_SSE_START, _ARRAY_START)
    )


def events_in(content_type: str, body: bytes) -> Iterator[Json]:
    """Raises ValueError on reaching an event that is whole and yet cannot be read."""
    if AWS_EVENT_STREAM in content_type:
        return _aws_events(body)
    text = body.decode("utf-8-sig", errors="replace")
    if _ARRAY_START.match(body):
        return _array_events(text)
    return _line_events(text) if "ndjson" in content_type else _server_sent_events(text)


def _server_sent_events(text: str) -> Iterator[Json]:
    """OpenAI's closing `[DONE]` is given as `{"done": True}`."""
    *whole, last = text.replace("\r\n", "\n").replace("\r", "\n").split("\n\n")
    for block in whole:
        yield from _events_of_block(block)
    try:
        yield from _events_of_block(last)
    except ValueError:
        return


def _events_of_block(block: str) -> Iterator[Json]:
    pending = ""
    for line in block.split("\n"):
        # Gemini writes an error into its stream as bare JSON, on several lines.
        if line.startswith((":", "event:", "id:", "retry:")):
            continue
        pending += line.removeprefix("data:").strip()
        if pending == "[DONE]":
            yield {"done": True}
        elif pending:
            try:
                yield _object(pending)
            except ValueError:
                continue  # An event's data may go on in the next line.
        pending = ""
    if pending:
        raise ValueError("an event is not JSON")


def _line_events(text: str) -> Iterator[Json]:
    *whole, last = text.split("\n")
    yield from (_object(line) for line in whole if line.strip())
    try:
        yield _object(last)
    except ValueError:
        return


def _array_events(text: str) -> Iterator[Json]:
    decoder, position = json.JSONDecoder(), text.index("[") + 1
    while between := _BETWEEN_VALUES.match(text, position):
        try:
            event, position = decoder.raw_decode(text, between.end())
        except ValueError:
            return
        if type(event) is not dict:
            raise ValueError("an event is not a JSON object")
        yield event


def _aws_events(body: bytes) -> Iterator[Json]:
    """Each as boto3 gives it, `{event type: payload}`, and an exception as `{"error": ...}`."""
    start = 0
    while start + _PRELUDE.size <= len(body):
        size, headers_size, checksum = _PRELUDE.unpack_from(body, start)
        is_sound = zlib.crc32(body[start : start + _PRELUDE.size - _CHECKSUM_BYTES]) == checksum
        if not is_sound or size < _PRELUDE.size + headers_size + _CHECKSUM_BYTES:
            raise ValueError("an event's frame is damaged")
        if start + size > len(body):
            return
        payload_start = start + _PRELUDE.size + headers_size
        headers = _aws_headers(body[start + _PRELUDE.size : payload_start])
        payload = _object(body[payload_start : start + size - _CHECKSUM_BYTES] or b"{}")
        if kind := headers.get(":exception-type") or headers.get(":error-code"):
            yield {"error": {"type": kind, "message": headers.get(":error-message"), **payload}}
        else:
            yield {headers.get(":event-type", ""): payload}
        start += size


def _aws_headers(data: bytes) -> dict[str, str]:
    headers, position = {}, 0
    while position < len(data):
        name_end = position + 1 + data[position]
        name, size = data[position + 1 : name_end].decode(), _HEADER_SIZES.get(data[name_end])
        position = name_end + 1
        if size is None:
            size, position = int.from_bytes(data[position : position + 2]), position + 2
            headers[name] = data[position : position + size].decode(errors="replace")
        position += size
    return headers


def _object(text: str | bytes) -> Json:
    value = loads(text)
    if type(value) is not dict:
        raise ValueError("an event is not a JSON object")
    return value
