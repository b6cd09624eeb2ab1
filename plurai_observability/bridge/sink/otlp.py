"""Posts spans as OTLP protobuf. OpenTelemetry's own exporter hides statuses and rejections."""

import gzip
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from plurai_observability.bridge.errors import SendError
from plurai_observability.bridge.sink.http import HttpClient, unexpected_answer
from plurai_observability.bridge.trace.cleaning import to_text
from plurai_observability.bridge.trace.types import Span
from plurai_observability.util.version import __version__

if TYPE_CHECKING:
    import httpx2

Attributes = Mapping[str, Any]
_LONGEST_REPEATED = 64


@dataclass
class OtlpSpan:
    """A span with a platform's attributes. Its ids, times and error come from `span`.

    An attribute that is None is left out, a list of strings stays a list, and any other
    structure becomes JSON text.
    """

    span: Span
    attributes: Attributes
    name: str | None = None
    """In place of the span's own."""
    events: Sequence[tuple[str, Attributes]] = ()
    """Each one's name and attributes. They are dated at the span's end."""


def send_otlp(
    http: HttpClient,
    url: str,
    spans: Iterable[OtlpSpan],
    *,
    resource: Attributes,
    headers: Mapping[str, str] | None = None,
    compress: bool = False,
) -> None:
    """Makes one request, and raises `SendError` unless the server took every span."""
    body = _encode(spans, resource)
    sent_headers = {name.lower(): value for name, value in (headers or {}).items()}
    sent_headers["content-type"] = "application/x-protobuf"
    if compress:
        body = gzip.compress(body, compresslevel=1)
        sent_headers["content-encoding"] = "gzip"
    rejected, why = _rejections(http.request("POST", url, content=body, headers=sent_headers))
    if rejected:
        reason = f"the server rejected {rejected} of the spans: {why or 'it gave no reason'}"
        raise SendError(reason, "refused", maybe_stored=True)


def _encode(spans: Iterable[OtlpSpan], resource: Attributes) -> bytes:
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    from opentelemetry.proto.trace.v1.trace_pb2 import Span as Encoded
    from opentelemetry.proto.trace.v1.trace_pb2 import Status

    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    _set_attributes(group.resource, resource)
    scope = group.scope_spans.add()
    scope.scope.name, scope.scope.version = "plurai-observability", __version__

    @cache
    def encode_once(key: str, value: str) -> bytes:
        """Most attributes, such as a kind or a thread's id, repeat from span to span."""
        _set_attributes(holder := Encoded(), {key: value})
        return holder.SerializeToString()

    @cache
    def opening(trace_id: str, is_model: bool) -> bytes:
        kind = Encoded.SPAN_KIND_CLIENT if is_model else Encoded.SPAN_KIND_INTERNAL
        status = Status(code=Status.STATUS_CODE_OK)
        shared = Encoded(trace_id=bytes.fromhex(trace_id), kind=kind, status=status)
        return shared.SerializeToString()

    add_span = scope.spans.add
    for mapped in spans:
        span, encoded = mapped.span, add_span()
        known, others = [opening(span.trace.id, span.kind == "model")], {}
        for key, value in mapped.attributes.items():
            if type(value) is str and len(value) <= _LONGEST_REPEATED:
                known.append(encode_once(key, value))
            elif value is not None:
                others[key] = value
        encoded.MergeFromString(b"".join(known))
        encoded.span_id, encoded.name = bytes.fromhex(span.id), mapped.name or span.name
        if span.parent:
            encoded.parent_span_id = bytes.fromhex(span.parent.id)
        encoded.start_time_unix_nano = span.start_us * 1000
        encoded.end_time_unix_nano = span.end_us * 1000
        if others:
            _set_attributes(encoded, others)
        events = mapped.events
        if span.error is not None:
            encoded.status.code, encoded.status.message = Status.STATUS_CODE_ERROR, span.error
            exception = {
                "exception.type": span.error_type,
                "exception.message": span.error,
                "exception.stacktrace": span.metadata.get("traceback"),
            }
            events = [*events, ("exception", exception)]
        for name, attributes in events:
            event = encoded.events.add(name=name, time_unix_nano=span.end_us * 1000)
            _set_attributes(event, attributes)
    return request.SerializeToString()


def _set_attributes(message: Any, attributes: Attributes) -> None:
    add = message.attributes.add
    for key, value in attributes.items():
        if value is None:
            continue
        slot = add(key=key).value
        if isinstance(value, str):
            slot.string_value = value
        elif isinstance(value, bool):
            slot.bool_value = value
        elif isinstance(value, int):
            slot.int_value = value
        elif isinstance(value, float):
            slot.double_value = value
        elif isinstance(value, list) and value and all(isinstance(item, str) for item in value):
            for item in value:
                slot.array_value.values.add(string_value=item)
        else:
            slot.string_value = to_text(value)


def _rejections(response: "httpx2.Response") -> tuple[int, str]:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    if not response.content:
        return 0, ""
    try:
        if "json" in response.headers.get("content-type", ""):
            found = response.json().get("partialSuccess") or {}
            return int(found.get("rejectedSpans") or 0), found.get("errorMessage", "")
        partial = ExportTraceServiceResponse.FromString(response.content).partial_success
    except (DecodeError, ValueError, AttributeError):
        raise unexpected_answer(response) from None
    return partial.rejected_spans, partial.error_message
