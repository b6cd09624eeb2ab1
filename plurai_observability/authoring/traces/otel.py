"""OpenTelemetry spans as they are exported. `records/otel.py` says what their attributes mean.

They may come as OTLP JSON, or as Phoenix, Arize, MLflow, Jaeger or the SDK's console exporter
write them.
"""

import base64
import re
from typing import Any

from plurai_observability.authoring.traces.spans import (
    Record,
    Span,
    first,
    seconds,
    text,
    thread_in,
    tool_named_in,
)
from plurai_observability.records.otel import Event, read_content
from plurai_observability.records.span_attributes import as_list, as_map, look_up

_SPAN_ID = ("spanId", "span_id", "spanID", "context.span_id")
_TRACE_ID = ("traceId", "trace_id", "traceID", "context.trace_id")
_PARENT_ID = ("parentSpanId", "parent_span_id", "parent_id", "parentId", "parentSpanContext.spanId")
_START = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")


def is_span(record: Record) -> bool:
    """A link or a parent's context has both ids too, and no name."""
    has_name = "name" in record or "operationName" in record
    return has_name and all(span_key(record))


def span_key(record: Record) -> tuple[str, str]:
    return _id(record, _TRACE_ID), _id(record, _SPAN_ID)


def read_span(record: Record) -> Span:
    attributes = _attributes_of(look_up(record, "attributes", "tags"))
    events = [
        (text(event, "name") or text(fields, "event", "event.name"), fields)
        for event in map(as_map, as_list(first(record, "events", "logs")))
        for fields in [_attributes_of(first(event, "attributes", "fields"))]
    ]
    name = text(record, "name", "operationName")
    content = read_content(name, attributes, events, first(record, "span_kind", "kind"))
    trace_id, span_id = span_key(record)
    references = [as_map(item) for item in as_list(record.get("references"))] or [{}]
    metadata = as_map(look_up(attributes, "metadata")) | as_map(look_up(attributes, "plurai"))
    return Span(
        trace_id=trace_id,
        id=span_id,
        parent_id=_id(record, _PARENT_ID) or text(references[0], "spanID"),
        name=content.tool or name,
        kind=content.kind,
        started_at=seconds(first(record, *_START)),
        input=content.prompt or content.input,
        output=content.completion or content.output,
        error=_error(record, attributes, events),
        call_id=content.call_id,
        thread_id=content.thread_id or thread_in(metadata),
        metadata=metadata,
        named_tool=tool_named_in(content.rest | metadata),
    )


def mlflow_trace(record: Record) -> tuple[Record, list[Record]] | None:
    """The `info` and the spans of a whole trace that MLflow exported."""
    info, data = record.get("info"), record.get("data")
    if not (isinstance(info, dict) and isinstance(data, dict) and "spans" in data):
        return None
    return info, [span for span in as_list(data["spans"]) if isinstance(span, dict)]


def _attributes_of(value: Any) -> Record:
    """From a map, or from OTLP's or Jaeger's list of keys and values."""
    if not isinstance(value, list):
        return as_map(value)
    pairs = (pair for pair in value if isinstance(pair, dict) and "key" in pair)
    return {str(pair["key"]): _plain(pair.get("value")) for pair in pairs}


def _plain(value: Any) -> Any:
    """An OTLP `AnyValue` as data. Its one key is in camel case or in snake case."""
    if not isinstance(value, dict):
        return value
    key, held = next(((k, v) for k, v in value.items() if v is not None), ("", None))
    if key.startswith("array"):
        return [_plain(item) for item in as_list(as_map(held).get("values"))]
    if key.startswith("kvlist"):
        return _attributes_of(as_map(held).get("values"))
    is_integer = key.startswith("int") and str(held).removeprefix("-").isdecimal()
    return int(str(held)) if is_integer else held


def _error(record: Record, attributes: Record, events: list[Event]) -> str | None:
    code = look_up(record, "status.code", "status.status_code", "status_code")
    if str(code or attributes.get("otel.status_code")) not in ("2", "ERROR", "STATUS_CODE_ERROR"):
        return None
    raised = (fields.get("exception.message") for name, fields in events if name == "exception")
    message = look_up(record, "status.message", "status.description", "status_message")
    return str(next(raised, None) or message or "error")


def _id(record: Record, names: tuple[str, ...]) -> str:
    """In hex, though protobuf's own JSON writes ids in base64."""
    value = look_up(record, *names)
    if not isinstance(value, str):
        return ""
    return (
        base64.b64decode(value).hex() if _BASE64_ID.fullmatch(value) else value.removeprefix("0x")
    )
