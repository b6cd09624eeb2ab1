"""Finds the agent's own spans that describe a call we already know, so that it shows once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from plurai_observability.records.events import AgentSpan, ModelCall, ToolEvent
from plurai_observability.records.otel import OwnSpan, read_span

T = TypeVar("T")


def own_spans(spans: Sequence[AgentSpan]) -> dict[OwnSpan, OwnSpan | None]:
    """Each span with its parent, in order of start.

    Where two spans report the same call, one of them becomes a step, so that it counts once.
    """
    ordered = sorted(spans, key=lambda span: span.started_at)
    by_id = {span.span_id: read_span(span) for span in ordered}
    parents: dict[OwnSpan, OwnSpan | None] = {}
    for own in by_id.values():
        parent = by_id.get(own.source.parent_id or "")
        in_a_loop = parent and (parent is own or own in _ancestors(parent, parents))
        parents[own] = None if in_a_loop else parent
    calls = [own for own in parents if own.kind != "step"]
    for inner in calls:
        ancestors = set(_ancestors(inner, parents))
        for outer in calls:
            if outer is inner or outer.kind != inner.kind or outer.tool != inner.tool:
                continue
            if inner.kind != "step" and (outer in ancestors or _seen_twice(outer, inner)):
                keeps_outer = not _has_usage(inner.call) and (_has_usage(outer.call) or outer.tool)
                (inner if keeps_outer else outer).kind = "step"
    return parents


def match_tools(events: Sequence[ToolEvent], spans: Sequence[OwnSpan]) -> dict[int, OwnSpan]:
    """The span that reports each tool call, by the call's position in `events`."""
    return _pair(
        list(enumerate(events)),
        [own for own in spans if own.kind == "tool"],
        lambda e, own: e.tool == own.tool and bool(e.call_id) and e.call_id == own.call_id,
        lambda e, own: e.tool == own.tool and e.args == own.input,
        lambda e, own: e.tool == own.tool,
    )


def match_models(calls: Sequence[ModelCall], spans: Sequence[OwnSpan]) -> dict[int, OwnSpan]:
    """The span that reports each model call, by the call's position in `calls`.

    It works from the end, since a turn's last call is the one that gives the reply.
    """
    return _pair(
        list(enumerate(calls))[::-1],
        [own for own in reversed(spans) if own.kind == "model"],
        lambda call, own: call.started_at == own.source.started_at,
        lambda call, own: call.watched and _is_during(call, own) and _agree(call, own),
        lambda call, own: _has_usage(call) and _usage(call) == _usage(own.call),
        lambda call, own: bool(_said(call)) and _said(call) == _said(own.call),
        lambda call, own: call.error is None,
        # A failed try must not take on the tokens of a call that was answered.
        lambda call, own: not _has_usage(own.call),
    )


def merged(call: ModelCall, seen: ModelCall) -> ModelCall:
    """Fills the gaps in `call` from a span. The span's prompt wins, unless `call` has it whole."""
    gaps = {name: value for name, value in vars(seen).items() if vars(call)[name] in (None, {})}
    return replace(call, input=call.input if call.prompt else seen.input or call.input, **gaps)


def _pair(
    known: list[tuple[int, T]], free: list[OwnSpan], *tests: Callable[[T, OwnSpan], bool]
) -> dict[int, OwnSpan]:
    """Pairs each record with a free span, by the first test that finds one."""
    pairs: dict[int, OwnSpan] = {}
    for test in tests:
        for position, record in known:
            if position not in pairs and (own := next((o for o in free if test(record, o)), None)):
                pairs[position] = own
                free.remove(own)
    return pairs


def _ancestors(own: OwnSpan, parents: dict[OwnSpan, OwnSpan | None]) -> Iterator[OwnSpan]:
    while parent := parents.get(own):
        yield parent
        own = parent


def _seen_twice(outer: OwnSpan, inner: OwnSpan) -> bool:
    """A framework's instrumentor and a provider's both report a call, with no link between."""
    return (
        outer.source.name != inner.source.name
        and outer.source.started_at <= inner.source.started_at
        and outer.source.ended_at >= inner.source.ended_at
        and _has_usage(inner.call)
        and _usage(inner.call) == _usage(outer.call)
    )


def _is_during(call: ModelCall, own: OwnSpan) -> bool:
    return own.source.started_at <= call.started_at <= own.source.ended_at


def _agree(call: ModelCall, own: OwnSpan) -> bool:
    """Calls that run side by side overlap each other's spans, so the usage must not differ."""
    return not _has_usage(own.call) or _usage(call) == _usage(own.call)


def _usage(call: ModelCall | None) -> tuple[int | None, int | None]:
    return (call.input_tokens, call.output_tokens) if call else (None, None)


def _has_usage(call: ModelCall | None) -> bool:
    return _usage(call) != (None, None)


def _said(call: ModelCall | None) -> object:
    return call and call.output.get("content")
