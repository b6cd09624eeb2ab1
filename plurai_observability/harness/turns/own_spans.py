"""Adds to a turn the model and tool calls that show only in the agent's own spans."""

from collections.abc import Sequence
from dataclasses import replace

from plurai_observability.bridge.trace.matching import match_models, own_spans
from plurai_observability.harness.turns.reported_calls import ReportedCall
from plurai_observability.records.events import AgentSpan, ModelCall
from plurai_observability.records.otel import OwnSpan

_FROM_A_SPAN = ("model", "provider", "input_tokens", "output_tokens", "cached_tokens", "cost")


class OwnSpans:
    def __init__(self, spans: Sequence[AgentSpan]) -> None:
        self._spans = list(own_spans(spans))

    def tool_calls(self) -> list[ReportedCall]:
        return [_tool_call(own) for own in self._spans if own.kind == "tool"]

    def further_model_calls(self, known: Sequence[ModelCall]) -> list[ModelCall]:
        """Fills the gaps of the known calls, and returns those that only a span describes."""
        answered = [call for call in known if call.error is None]
        # An SDK's retries make several requests under one span, so failures cannot be paired.
        has_failures = len(answered) < len(known)
        spans = [o for o in self._spans if o.call and not (o.source.error and has_failures)]
        pairs = match_models(answered, [own for own in spans if not own.source.error])
        for position, own in pairs.items():
            call, described = answered[position], _model_call(own)
            for name in _FROM_A_SPAN:
                if getattr(call, name) is None:
                    setattr(call, name, getattr(described, name))
        paired = set(pairs.values())
        return [_model_call(own) for own in spans if own.kind == "model" and own not in paired]


def _model_call(own: OwnSpan) -> ModelCall:
    assert own.call is not None
    span = own.source
    call = replace(own.call, error=span.error, started_at=span.started_at, ended_at=span.ended_at)
    # An attribute may hold any type, and prices and budgets compute with these.
    for name in _FROM_A_SPAN:
        wanted = str if name in ("model", "provider") else int | float
        if not isinstance(getattr(call, name), wanted):
            setattr(call, name, None)
    return call


def _tool_call(own: OwnSpan) -> ReportedCall:
    span, given = own.source, own.input
    return ReportedCall(
        tool=own.tool,
        args=given if isinstance(given, dict) else {} if given is None else {"input": given},
        call_id=own.call_id,
        result=span.error or own.output,
        status="error" if span.error else "ok",
        times=(span.started_at, span.ended_at),
    )
