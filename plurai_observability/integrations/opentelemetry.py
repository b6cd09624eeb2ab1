"""Captures the OpenTelemetry spans that the agent makes itself.

An agent's tracer provider may be global, private or absent, and may be built in the middle of a
turn. So the tap sits on the two classes that every span passes through, not on any provider.
"""

import functools
import logging
from collections import deque
from collections.abc import Callable
from typing import Any, ClassVar

from plurai_observability.mocks.integration import Integration, SpanFinder
from plurai_observability.records.config import BenchConfig
from plurai_observability.records.events import AgentSpan
from plurai_observability.util.json import to_jsonable
from plurai_observability.util.on_import import after_import

# Instrumentors spend several attributes on each message, and the SDK's default keeps 128.
_MAX_ATTRIBUTES = 10_000
# Google ADK adds this after parallel calls, for its own debugger. It would count as one more call.
_NO_CALL = "execute_tool (merged)"


class OpenTelemetry(Integration):
    _capture: "SpanCapture | None" = None

    def start(self, config: BenchConfig) -> None:
        self._capture = SpanCapture(export=config.agent.tracing)
        self._capture.install()

    def take_spans(self) -> list[AgentSpan]:
        return self._capture.drain() if self._capture else []

    def follow_spans(self, find: SpanFinder) -> None:
        _finders.append(find)
        _patch()


class SpanCapture:
    """Unless `export`, the agent's own span processors and exporters see nothing."""

    active: ClassVar["SpanCapture | None"] = None

    def __init__(self, export: bool = False) -> None:
        self.export = export
        self.ended: deque[Any] = deque()

    def install(self) -> None:
        """Starts capturing: now, or as soon as OpenTelemetry is imported. Imports nothing."""
        SpanCapture.active = self
        _patch()

    def drain(self) -> list[AgentSpan]:
        """The spans that ended since the last call, in the order they started."""
        spans = [_agent_span(self.ended.popleft()) for _ in range(len(self.ended))]
        return sorted(spans, key=lambda span: span.started_at)


class _Tap:
    """Stands in for one span's processor. `keep` gets the span when it ends."""

    def __init__(self, processor: Any, keep: Callable[[Any], None], *, export: bool) -> None:
        self._processor = processor
        self._keep = keep
        self._export = export

    def on_end(self, span: Any) -> None:
        if span.name != _NO_CALL:
            self._keep(span)
        if self._export:
            self._processor.on_end(span)

    def __getattr__(self, hook: str) -> Any:
        return getattr(self._processor, hook) if self._export else lambda *_, **__: None


_finders: list[SpanFinder] = []


def _open_turns_spans() -> list[AgentSpan] | None:
    """The spans of the turn that a `Recorder` has open in this thread or task."""
    return next((spans for find in _finders if (spans := find()) is not None), None)


def _keep_in(spans: list[AgentSpan], span: Any) -> None:
    try:
        spans.append(_agent_span(span))
    except Exception:
        logging.getLogger("plurai").exception("An OpenTelemetry span was not recorded.")


def _patch() -> None:
    while _unpatched:
        after_import(*_unpatched.popitem())


def _tap_spans(sdk: Any) -> None:
    start = sdk.Span.start

    @functools.wraps(start)
    def tapped_start(span: Any, *args: Any, **kwargs: Any) -> None:
        processor = getattr(span, "_span_processor", None)
        if processor is None:
            _warn_of_unknown_version()
        elif isinstance(processor, _Tap):
            pass
        elif (spans := _open_turns_spans()) is not None:
            span._span_processor = _Tap(processor, functools.partial(_keep_in, spans), export=True)
        elif capture := SpanCapture.active:
            span._span_processor = _Tap(processor, capture.ended.append, export=capture.export)
        start(span, *args, **kwargs)

    sdk.Span.start = tapped_start


def _record_without_provider(api: Any) -> None:
    """The global provider can be set only once, so it is left free for the agent to set."""
    if not isinstance(getattr(api.ProxyTracer, "_tracer", None), property):
        _warn_of_unknown_version()
        return
    resolve = api.ProxyTracer._tracer.fget

    def tracer(proxy: Any) -> Any:
        found = resolve(proxy)
        is_wanted = SpanCapture.active is not None or _open_turns_spans() is not None
        if is_wanted and isinstance(found, api.NoOpTracer):
            return _spare_tracer() or found
        return found

    api.ProxyTracer._tracer = property(tracer)


@functools.cache
def _warn_of_unknown_version() -> None:
    logging.getLogger("plurai").warning(
        "The agent's own spans cannot be recorded with this version of OpenTelemetry. "
        "Upgrade plurai-observability."
    )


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
