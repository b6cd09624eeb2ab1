"""Decodes OTLP requests, for the fakes that take them."""

from dataclasses import dataclass

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.sinks.fake_server import Reply


@dataclass
class WireSpan:
    id: str
    trace_id: str
    parent_id: str | None
    name: str
    start: float
    end: float
    error: str | None
    attributes: dict
    events: list[tuple[str, dict]]
    resource: dict


def decode_spans(request):
    assert request.headers["content-type"] == "application/x-protobuf"
    spans = [
        WireSpan(
            span.span_id.hex(),
            span.trace_id.hex(),
            span.parent_span_id.hex() or None,
            span.name,
            span.start_time_unix_nano / 1e9,
            span.end_time_unix_nano / 1e9,
            span.status.message if span.status.code == span.status.STATUS_CODE_ERROR else None,
            _attributes(span),
            [(event.name, _attributes(event)) for event in span.events],
            _attributes(group.resource),
        )
        for group in ExportTraceServiceRequest.FromString(request.body).resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]
    assert all((len(span.id), len(span.trace_id)) == (16, 32) for span in spans)
    return spans


def export_reply(rejected=0, why=""):
    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = rejected
        response.partial_success.error_message = why
    return Reply(200, response.SerializeToString(), {"content-type": "application/x-protobuf"})


def _attributes(message):
    return {pair.key: _value(pair.value) for pair in message.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    return getattr(value, kind)
