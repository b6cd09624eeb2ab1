"""Spans and scores as Braintrust's rows."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from plurai_observability.bridge import Item, Span, Trace, to_text

Json = dict[str, Any]

_TYPES = {"model": "llm", "tool": "tool", "step": "function"}
# Braintrust adds these up over a trace, or works them out itself.
_OWN_METRICS = frozenset(
    (
        *("start", "end", "duration", "llm_duration", "time_to_first_token", "estimated_cost"),
        *("tokens", "total_tokens", "prompt_tokens", "completion_tokens", "prompt_cached_tokens"),
        *("llm_calls", "tool_calls", "errors", "llm_errors", "tool_errors"),
    )
)
# Every trial repeats its item, and cutting a span to size does not reach that copy.
_LARGEST_COPIED_VALUE = 20_000


class Container(NamedTuple):
    """What holds rows. Their ids need be unique only within it."""

    type: Literal["experiment", "project_logs", "dataset"]
    id: str


def row_ids(trace: Trace) -> dict[str, str]:
    """By span id."""
    # Not `trace.id`, so that two settings for one project cannot double a trial.
    root_id = trace.transcript_id
    ids = {span.id: f"{root_id}-{place}" for place, span in enumerate(trace.spans)}
    return ids | {trace.root.id: root_id}


def span_rows(trace: Trace, spans: Sequence[Span]) -> Iterator[Json]:
    root_id, ids = trace.transcript_id, row_ids(trace)
    for span in spans:
        row = _row(span, ids[span.id], root_id)
        if span.parent:
            row["span_parents"] = [ids[span.parent.id]]
        else:
            _describe_trial(row, trace)
        if span.kind == "model":
            _describe_model_call(row, span)
        if span.is_simulation:
            # Braintrust leaves such spans out of an experiment's durations and counts.
            row["span_attributes"]["purpose"] = "scorer"
        yield row


def score_rows(trace: Trace) -> Iterator[Json]:
    """A span for each verdict's reason. Unlike a comment, it can be sent twice and kept once."""
    root, root_id = trace.root, trace.transcript_id
    for score in trace.scores:
        if not score.is_measurement:
            row_id = f"{root_id}-score-{score.name}"
            yield {
                "id": row_id,
                "span_id": row_id,
                "root_span_id": root_id,
                "span_parents": [root_id],
                "span_attributes": {"name": score.name, "type": "score", "purpose": "scorer"},
                "created": root.ended_at.isoformat(),
                "metrics": {"start": root.end_us / 1e6, "end": root.end_us / 1e6},
                "output": {"score": score.value},
                "metadata": _given({"label": score.label, "comment": score.comment or None}),
            }


def _row(span: Span, row_id: str, root_id: str) -> Json:
    metadata = span.metadata | {"thread_id": span.trace.thread_id}
    row = {
        "id": row_id,
        "span_id": row_id,
        "root_span_id": root_id,
        "span_attributes": {"name": span.name, "type": _TYPES.get(span.kind, "task")},
        "created": span.started_at.isoformat(),
        "metrics": {"start": span.start_us / 1e6, "end": span.end_us / 1e6},
        "input": span.input,
        "output": span.output,
        "metadata": metadata,
    }
    if span.call_id:
        metadata["tool_call_id"] = span.call_id
    if span.error is not None:
        row["error"], metadata["error_type"] = span.error, span.error_type
    return row


def _describe_model_call(row: Json, span: Span) -> None:
    if message := span.output:
        if "reasoning" in message:
            message = message | {"reasoning": [{"id": "0", "content": message["reasoning"]}]}
        row["output"] = [{"index": 0, "message": message}]
    facts = {"model": span.model, "provider": span.provider, "tools": span.openai_tools or None}
    row["metadata"] = span.parameters | row["metadata"] | _given(facts)
    row["metrics"] |= _given(
        {
            "prompt_tokens": span.input_tokens,
            "prompt_cached_tokens": span.cached_tokens,
            "completion_tokens": span.output_tokens,
            "tokens": span.total_tokens,
            "estimated_cost": span.cost,
        }
    )


def _describe_trial(row: Json, trace: Trace) -> None:
    metadata = row["metadata"]
    metadata.pop("transcript_trace_id", None)
    if trace.root.messages:
        metadata["conversation"] = trace.root.messages
    if trace.tags:
        row["tags"] = trace.tags
    for score in trace.scores:
        if score.is_measurement:
            name = f"agent_{score.name}" if score.name in _OWN_METRICS else score.name
            row["metrics"][name] = score.value
            if score.comment:
                metadata.setdefault("metric_comments", {})[name] = score.comment
        else:
            row.setdefault("scores", {})[score.name] = score.value
    if trace.experiment and trace.item:
        _join_experiment(row, trace.experiment, trace.item)


def _join_experiment(row: Json, experiment: Json, item: Item) -> None:
    row["span_attributes"]["type"] = "eval"
    # Braintrust groups trials, and pairs rows across experiments, by equal input.
    row["input"], row["expected"] = _short_values(item.input), _short_values(item.expected)
    origin = {"object_type": "dataset", "object_id": experiment["dataset"], "id": item.id}
    row["origin"] = origin | experiment["item_versions"].get(item.id, {})


def _short_values(values: Json) -> Json:
    return {key: v for key, v in values.items() if len(to_text(v)) <= _LARGEST_COPIED_VALUE}


def _given(values: Json) -> Json:
    return {key: value for key, value in values.items() if value is not None}
