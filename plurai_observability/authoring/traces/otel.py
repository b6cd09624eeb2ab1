"""OpenTelemetry spans, in OpenInference's, GenAI's or OpenLLMetry's terms.

They may come as OTLP JSON, or as Phoenix, Arize, Jaeger or the SDK's console exporter write them.
"""

import base64
import re
from typing import Any

from plurai_observability.authoring.traces.attributes import attributes_of, look_up
from plurai_observability.authoring.traces.spans import (
    Record,
    Span,
    as_list,
    as_map,
    first,
    kind_of,
    seconds,
    text,
    thread_in,
)
from plurai_observability.util.json import parsed

_SPAN_ID = ("spanId", "span_id", "spanID", "context.span_id")
_TRACE_ID = ("traceId", "trace_id", "traceID", "context.trace_id")
_PARENT_ID = ("parentSpanId", "parent_span_id", "parent_id", "parentId", "parentSpanContext.spanId")
_START = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
_KIND = (
    *("openinference.span.kind", "gen_ai.operation.name", "llm.request.type"),
    *("traceloop.span.kind", "langfuse.observation.type"),
)
_TOOL_NAME = ("tool.name", "gen_ai.tool.name", "traceloop.entity.name")
_CALL_ID = ("gen_ai.tool.call.id", "tool.id", "tool_call.id")
_THREAD = ("session.id", "gen_ai.conversation.id", "traceloop.association.properties.thread_id")
_INPUT = (
    *("gen_ai.tool.call.arguments", "input.value", "traceloop.entity.input"),
    *("langfuse.observation.input", "gcp.vertex.agent.tool_call_args"),
    "gcp.vertex.agent.llm_request",
)
_OUTPUT = (
    *("gen_ai.tool.call.result", "output.value", "traceloop.entity.output"),
    *("langfuse.observation.output", "gcp.vertex.agent.tool_response"),
    "gcp.vertex.agent.llm_response",
)
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")

Event = tuple[str, Record]


def is_span(record: Record) -> bool:
    """A link or a parent's context has both ids too, and no name."""
    has_name = "name" in record or "operationName" in record
    return has_name and all(span_key(record))


def span_key(record: Record) -> tuple[str, str]:
    return _id(record, _TRACE_ID), _id(record, _SPAN_ID)


def read_span(record: Record) -> Span:
    attributes = attributes_of(look_up(record, "attributes", "tags"))
    events = [
        (text(event, "name") or text(fields, "event", "event.name"), fields)
        for event in map(as_map, as_list(first(record, "events", "logs")))
        for fields in [attributes_of(first(event, "attributes", "fields"))]
    ]
    for name, fields in events:
        if name.startswith(("gen_ai.client.inference", "gen_ai.content.")):
            attributes = fields | attributes
    trace_id, span_id = span_key(record)
    references = [as_map(item) for item in as_list(record.get("references"))] or [{}]
    metadata = as_map(look_up(attributes, "metadata")) | as_map(look_up(attributes, "plurai"))
    span = Span(
        trace_id=trace_id,
        id=span_id,
        parent_id=_id(record, _PARENT_ID) or text(references[0], "spanID"),
        name=text(record, "name", "operationName"),
        kind=kind_of(look_up(attributes, *_KIND), first(record, "span_kind", "kind")),
        started_at=seconds(first(record, *_START)),
        input=look_up(attributes, *_INPUT),
        output=look_up(attributes, *_OUTPUT),
        error=_error(record, attributes, events),
        call_id=str(look_up(attributes, *_CALL_ID) or ""),
        thread_id=str(look_up(attributes, *_THREAD) or "") or thread_in(metadata),
        metadata=metadata,
    )
    if span.kind == "tool":
        _read_tool(span, attributes, events)
    else:
        _read_messages(span, attributes, events)
    return span


def _read_tool(span: Span, attributes: Record, events: list[Event]) -> None:
    span.name = str(look_up(attributes, *_TOOL_NAME) or span.name.removeprefix("execute_tool "))
    for name, fields in events:
        if name == "gen_ai.tool.message" and span.input is None:
            span.input = fields.get("content")
        elif name == "gen_ai.choice" and span.output is None:
            span.output = {"role": "tool", "content": parsed(fields.get("message"))}


def _read_messages(span: Span, attributes: Record, events: list[Event]) -> None:
    prompt = (
        _openinference(look_up(attributes, "llm.input_messages"))
        or look_up(attributes, "gen_ai.input.messages", "gen_ai.prompt")
        or [
            _event_message(said[1], fields)
            for name, fields in events
            if (said := _MESSAGE_EVENT.fullmatch(name))
        ]
    )
    completion = (
        _openinference(look_up(attributes, "llm.output_messages"))
        or look_up(attributes, "gen_ai.output.messages", "gen_ai.completion")
        or [_choice(fields) for name, fields in events if name == "gen_ai.choice"][:1]
    )
    span.input, span.output = prompt or span.input, completion or span.output
    if span.kind == "step" and look_up(attributes, *_KIND) is None:
        asked = look_up(attributes, "gen_ai.request.model", "llm.model_name")
        span.kind = "model" if asked else "step"


def _openinference(rows: Any) -> list[Record]:
    return [
        {
            "role": look_up(row, "message.role"),
            "name": look_up(row, "message.name"),
            "tool_call_id": look_up(row, "message.tool_call_id"),
            "content": look_up(row, "message.content")
            or [_content(part) for part in as_list(look_up(row, "message.contents"))],
            "tool_calls": [
                {
                    "id": look_up(call, "tool_call.id"),
                    "name": look_up(call, "tool_call.function.name"),
                    "arguments": look_up(call, "tool_call.function.arguments"),
                }
                for call in as_list(look_up(row, "message.tool_calls"))
            ],
        }
        for row in as_list(rows)
    ]


def _content(part: Any) -> Record:
    if url := look_up(part, "message_content.image.image.url"):
        return {"type": "image_url", "image_url": {"url": url}}
    kind = look_up(part, "message_content.type") or "text"
    return {"type": kind, "text": look_up(part, "message_content.text") or ""}


def _event_message(role: str, fields: Record) -> Record:
    body = as_map(fields.get("gen_ai.event.content")) or fields
    blocks = as_list(body.get("content"))
    are_blocks = blocks and all(isinstance(block, dict) for block in blocks)
    return {
        "role": role,
        "content": blocks if are_blocks else body.get("content"),
        "tool_calls": as_list(look_up(body, "tool_calls")),
        "tool_call_id": body.get("id"),
    }


def _choice(fields: Record) -> Record:
    message = look_up(as_map(fields.get("gen_ai.event.content")) or fields, "message")
    body = as_map(message)
    is_whole = "content" in body or "tool_calls" in body
    return _event_message("assistant", body if is_whole else {"content": message})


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
