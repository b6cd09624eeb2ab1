"""Posts spans as OTLP protobuf. OpenTelemetry's own exporter hides statuses and rejections."""

import gzip
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from plurai_observability.bridge.errors import SendError
from plurai_observability.bridge.sink.http import HttpClient, unexpected_answer
from plurai_observability.bridge.trace.cleaning import to_text
from plurai_observability.bridge.trace.types import Span
from plurai_observability.util.version import __version__

if TYPE_CHECKING:
    import httpx2

Attributes = Mapping[str, Any]
_LONGEST_REPEATED = 64
_CREDENTIAL_NAME = re.compile("auth|key|token|secret|password|cookie", re.IGNORECASE)
# Redacting the 1 of `x-scope-orgid=1` would ruin every transcript.
_SHORTEST_UNNAMED_SECRET = 8
_SPEAKS_GRPC = (
    "the endpoint speaks gRPC, and spans are sent over HTTP. "
    "Set the endpoint to the server's OTLP/HTTP port, which is usually 4318 where gRPC has 4317"
)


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
    failure: str | None = None
    """Gives a span with no `error` an error status with this message, and no exception event."""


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
    rejected, why = _rejections(_post(http, url, body, sent_headers))
    if rejected:
        reason = f"the server rejected {rejected} of the spans: {why or 'it gave no reason'}"
        raise SendError(reason, "refused", maybe_stored=True)


def header_pairs(text: str) -> list[tuple[str, str]]:
    """Reads `name=value,name=value`, percent-encoded, as OpenTelemetry's variables hold it."""
    parts = [pair.partition("=") for pair in text.split(",") if pair.strip()]
    return [(name.strip(), unquote(value).strip()) for name, _, value in parts]


def header_secrets(text: str) -> set[str]:
    """The values to redact from such a list of headers."""
    secrets = set()
    for name, value in header_pairs(text):
        if _CREDENTIAL_NAME.search(name) or len(value) >= _SHORTEST_UNNAMED_SECRET:
            secrets |= {value, re.sub(r"(?i)^(bearer|basic|token) +", "", value)}
    return secrets


def _post(http: HttpClient, url: str, body: bytes, headers: dict[str, str]) -> "httpx2.Response":
    try:
        response = http.request("POST", url, content=body, headers=headers)
    except SendError as error:
        # These are the words of the HTTP/1.1 parser when it is handed HTTP/2 frames.
        if error.status is None and re.search("illegal (request|status) line", str(error)):
            raise SendError(_SPEAKS_GRPC, maybe_stored=False) from error
        if error.status == 415 and "grpc" in str(error).lower():
            raise SendError(_SPEAKS_GRPC, maybe_stored=False) from error
        raise
    if "grpc" in response.headers.get("content-type", ""):
        raise SendError(_SPEAKS_GRPC, maybe_stored=False)
    return response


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
        elif mapped.failure is not None:
            encoded.status.code, encoded.status.message = Status.STATUS_CODE_ERROR, mapped.failure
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
    """How many spans a successful answer says that the server turned away, and why."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    content_type = response.headers.get("content-type", "")
    if not response.content:
        return 0, ""
    try:
        if "json" in content_type:
            found = response.json().get("partialSuccess") or {}
            return int(found.get("rejectedSpans") or 0), found.get("errorMessage", "")
        partial = ExportTraceServiceResponse.FromString(response.content).partial_success
    except (DecodeError, ValueError, AttributeError):
        # Some gateways acknowledge with a word such as OK. A page is a login wall, however typed.
        if "protobuf" not in content_type and not response.content.lstrip().startswith(b"<"):
            return 0, ""
        raise unexpected_answer(response) from None
    return partial.rejected_spans, partial.error_message
