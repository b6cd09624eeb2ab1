"""Captures the OpenTelemetry spans that the agent makes itself.

An agent's tracer provider may be global, private or absent, and may be built in the middle of a
turn. So the tap sits on the two classes that every span passes through, not on any provider.
"""

import functools
from collections import deque
from collections.abc import Callable
from typing import Any, ClassVar

from plurai_observability.mocks.integration import Integration
from plurai_observability.records.config import BenchConfig
from plurai_observability.records.events import AgentSpan
from plurai_observability.util.json import to_jsonable
from plurai_observability.util.on_import import after_import

# Instrumentors spend several attributes on each message, and the SDK's default keeps 128.
_MAX_ATTRIBUTES = 10_000


class OpenTelemetry(Integration):
    _capture: "SpanCapture | None" = None

    def start(self, config: BenchConfig) -> None:
        self._capture = SpanCapture(export=config.agent.tracing)
        self._capture.install()

    def take_spans(self) -> list[AgentSpan]:
        return self._capture.drain() if self._capture else []


class SpanCapture:
    """Unless `export`, the agent's own span processors and exporters see nothing."""

    active: ClassVar["SpanCapture"]

    def __init__(self, export: bool = False) -> None:
        self.export = export
        self.ended: deque[Any] = deque()

    def install(self) -> None:
        """Starts capturing: now, or as soon as OpenTelemetry is imported. Imports nothing."""
        SpanCapture.active = self
        while _unpatched:
            after_import(*_unpatched.popitem())

    def drain(self) -> list[AgentSpan]:
        """The spans that ended since the last call, in the order they started."""
        spans = [_agent_span(self.ended.popleft()) for _ in range(len(self.ended))]
        return sorted(spans, key=lambda span: span.started_at)


class _Tap:
    """Stands in for one span's processor."""

    def __init__(self, processor: Any) -> None:
        self._capture = SpanCapture.active
        self._processor = processor

    def on_end(self, span: Any) -> None:
        self._capture.ended.append(span)
        if self._capture.export:
            self._processor.on_end(span)

    def __getattr__(self, hook: str) -> Any:
        return getattr(self._processor, hook) if self._capture.export else lambda *_, **__: None


def _tap_spans(sdk: Any) -> None:
    start = sdk.Span.start

    @functools.wraps(start)
    def tapped_start(span: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(span._span_processor, _Tap):
            span._span_processor = _Tap(span._span_processor)
        start(span, *args, **kwargs)

    sdk.Span.start = tapped_start


def _record_without_provider(api: Any) -> None:
    """The global provider can be set only once, so it is left free for the agent to set."""
    resolve = api.ProxyTracer._tracer.fget

    def tracer(proxy: Any) -> Any:
        found = resolve(proxy)
        return (_spare_tracer() or found) if isinstance(found, api.NoOpTracer) else found

    api.ProxyTracer._tracer = property(tracer)


@functools.cache
def _spare_tracer() -> Any:
    try:
        from opentelemetry.sdk.trace import SpanLimits, TracerProvider
    except ImportError:
        return None
    limits = SpanLimits(max_span_attributes=_MAX_ATTRIBUTES)
    return TracerProvider(shutdown_on_exit=False, span_limits=limits).get_tracer("agent")


_unpatched: dict[str, Callable[[Any], None]] = {
    "opentelemetry.trace": _record_without_provider,
    "opentelemetry.sdk.trace": _tap_spans,
}


def _agent_span(span: Any) -> AgentSpan:
    failed = span.status.status_code.name == "ERROR"
    return AgentSpan(
        span_id=f"{span.context.span_id:016x}",
        parent_id=f"{span.parent.span_id:016x}" if span.parent else None,
        name=to_jsonable(str(span.name)),
        started_at=span.start_time / 1e9,
        ended_at=span.end_time / 1e9,
        attributes=to_jsonable(span.attributes),
        error=to_jsonable(span.status.description or "error") if failed else None,
    )
