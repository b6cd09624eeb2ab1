"""LangSmith's runs, Langfuse's traces and observations, and Braintrust's rows."""

import json
from contextlib import suppress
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
from plurai_observability.records.otel import kind_of, read_content, without_callback_wrapper
from plurai_observability.records.span_attributes import as_list, as_map
from plurai_observability.util.json import to_jsonable, to_text

_UUID_LENGTH = 36


def is_run(record: Record) -> bool:
    """A whole run, or the patch that ends one."""
    is_patch = "outputs" in record and "end_time" in record
    has_type = "run_type" in record or "dotted_order" in record
    return bool(text(record, "id", "run_id")) and (has_type or is_patch)


def read_run(run: Record) -> Span:
    extra = as_map(run.get("extra"))
    metadata = as_map(extra.get("metadata")) | as_map(first(run, "metadata", "custom_metadata"))
    path = [part[-_UUID_LENGTH:] for part in text(run, "dotted_order").split(".")]
    ancestors = path[:-1] or as_list(run.get("parent_run_ids")) or [""]
    span = Span(
        trace_id=text(run, "trace_id") or path[0],
        id=text(run, "id", "run_id"),
        parent_id=text(run, "parent_run_id") or str(ancestors[-1]),
        name=text(run, "name"),
        kind=kind_of(run.get("run_type")),
        started_at=seconds(run.get("start_time")),
        input=run.get("inputs"),
        output=_unboxed(run.get("outputs"), "output"),
        error=_error(run.get("error")),
        call_id=text(extra | metadata, "tool_call_id", "call_id"),
        # A run's own `session_id` is its project.
        thread_id=text(run, "thread_id") or thread_in(metadata),
        metadata=metadata,
    )
    if span.kind == "tool":
        span.input = span.input or None
    return _with_attributes(span, metadata)


def is_observation(record: Record) -> bool:
    return all(text(record, *names) for names in (["id"], ["type"], ["traceId", "trace_id"])) and (
        "startTime" in record or "start_time" in record or "input" in record
    )


def read_observation(observation: Record) -> Span:
    metadata = as_map(_decoded(observation.get("metadata")))
    attributes = as_map(metadata.get("attributes"))
    trace_id = text(observation, "traceId", "trace_id")
    output = _decoded(observation.get("output"))
    kind = kind_of(observation["type"])
    # Before there was a TOOL type, a LangChain tool's run was a plain span.
    if kind == "step" and as_map(output).get("type") == "tool":
        kind = "tool"
    failed = text(observation, "level").upper() == "ERROR"
    span = Span(
        trace_id=trace_id,
        id=text(observation, "id"),
        parent_id=text(observation, "parentObservationId", "parent_observation_id"),
        name=text(observation, "name"),
        kind=kind,
        started_at=seconds(first(observation, "startTime", "start_time")),
        input=_decoded(observation.get("input")),
        output=output,
        error=(text(observation, "statusMessage", "status_message") or "error") if failed else None,
        call_id=text(attributes | metadata, "tool_call_id", "call_id"),
        thread_id=text(observation, "sessionId", "session_id") or thread_in(metadata),
        metadata=metadata,
    )
    if "tool_status" in metadata:
        # Langfuse keeps only milliseconds, and the ids of our own tool spans count up.
        span.order = span.id
    return _with_attributes(span, metadata | attributes)


def is_langfuse_trace(record: Record) -> bool:
    """Scores have an id and a timestamp too, and no content."""
    has_content = any(key in record for key in ("input", "output", "observations"))
    return (
        bool(text(record, "id"))
        and has_content
        and ("timestamp" in record or "sessionId" in record)
    )


def read_langfuse_trace(trace: Record) -> Span:
    """As a span with no id, which makes it the parent of the observations that have none."""
    span = read_observation(trace | {"type": "trace", "traceId": trace["id"]})
    span.id, span.started_at = "", seconds(trace.get("timestamp"))
    return span


def is_row(record: Record) -> bool:
    """A query's answer also has a schema, with the same keys."""
    is_named = bool(text(record, "span_id", "id"))
    return bool(text(record, "root_span_id")) or (is_named and "span_attributes" in record)


def read_row(row: Record) -> Span:
    attributes, metadata = as_map(row.get("span_attributes")), as_map(row.get("metadata"))
    span = Span(
        trace_id=text(row, "root_span_id"),
        id=text(row, "span_id", "id"),
        parent_id=str(next(iter(as_list(row.get("span_parents"))), "")),
        name=text(attributes, "name"),
        kind=kind_of(attributes.get("purpose"), attributes.get("type")),
        started_at=seconds(as_map(row.get("metrics")).get("start") or row.get("created")),
        input=row.get("input"),
        output=row.get("output"),
        error=_error(row.get("error")),
        call_id=text(metadata, "tool_call_id", "call_id"),
        thread_id=thread_in(metadata),
        metadata=metadata,
    )
    return _with_attributes(span, metadata)


def row_version(row: Record) -> int:
    """A later page of a fetch can repeat a row in an older version."""
    version = text(row, "_xact_id")
    return int(version) if version.isdecimal() else 0


def _with_attributes(span: Span, attributes: Record) -> Span:
    """A platform may take a tool's OpenTelemetry span for a plain one, and keep its attributes."""
    if span.kind in ("step", "tool"):
        content = read_content(span.name, attributes, declared=span.kind)
        if content.kind == "tool":
            span.kind, span.name = "tool", content.tool
            span.call_id = span.call_id or content.call_id
            span.input, span.output = without_callback_wrapper(
                content.input if span.input is None else span.input,
                content.output if span.output is None else span.output,
            )
        else:
            span.named_tool = tool_named_in(attributes)
    return span


def _unboxed(value: Any, key: str) -> Any:
    """LangSmith keeps a value that is not a map under one key."""
    box = as_map(value)
    return box[key] if list(box) == [key] else value or None


def _decoded(value: Any) -> Any:
    """Langfuse hands JSON over as text, and a trace's own input as the JSON of that text."""
    for _ in range(2):
        if isinstance(value, str) and value.startswith(("{", "[", '"')):
            with suppress(ValueError, RecursionError):
                value = to_jsonable(json.loads(value))
    return value


def _error(error: Any) -> str | None:
    if not error:
        return None
    return to_text(error).partition("Traceback (most recent call last)")[0].strip() or to_text(
        error
    )
