"""A span as a Langfuse observation."""

from collections.abc import Iterator, Sequence
from typing import Any

from plurai_langfuse.config import LangfuseSinkConfig
from plurai_langfuse.experiments import experiment_of, item_id
from plurai_observability.bridge import OtlpSpan, Span, Trace, stable_id, to_text

_TYPES = {
    "trial": "chain",
    "turn": "agent",
    "model": "generation",
    "tool": "tool",
    "fault": "event",
    "step": "span",
}
_METADATA = "langfuse.observation.metadata."
_LONGEST_SESSION_ID = 200

Attributes = dict[str, Any]


def to_otlp(spans: Sequence[Span], config: LangfuseSinkConfig, *, link: bool) -> Iterator[OtlpSpan]:
    """With `link`, the attributes also put each trace in its experiment."""
    # Langfuse filters observations, not traces, so every span repeats what its trace knows.
    shared = {
        trace: _of_trace(trace, config.environment_of(trace))
        | (_of_experiment(trace) if link else {})
        for trace in {span.trace for span in spans}
    }
    for span in spans:
        attributes = shared[span.trace] | _of_span(span)
        if span.kind == "model":
            attributes |= _of_generation(span)
        elif span.kind == "trial":
            attributes |= _of_root(span, link)
        yield OtlpSpan(span, attributes)


def _of_trace(trace: Trace, environment: str) -> Attributes:
    tags = trace.tags if trace.live else [*trace.tags, f"status:{trace.status}"]
    session = trace.thread_id
    if len(session) > _LONGEST_SESSION_ID:
        session = session[: _LONGEST_SESSION_ID - 32] + stable_id(session)
    return {
        "session.id": session,
        "langfuse.trace.name": trace.root.name,
        "user.id": trace.user_id,
        "langfuse.trace.tags": tags or None,
        "langfuse.environment": environment,
        "langfuse.version": trace.agent_version,
        "langfuse.release": trace.agent_version,
        **{f"langfuse.trace.metadata.{key}": value for key, value in trace.metadata.items()},
    }


def _of_experiment(trace: Trace) -> Attributes:
    if not (trace.experiment and trace.item):
        return {}
    experiment = experiment_of(trace.experiment, trace.trial)
    return {
        "langfuse.experiment.id": experiment.id,
        "langfuse.experiment.name": experiment.name,
        "langfuse.experiment.metadata": to_text(experiment.metadata),
        "langfuse.experiment.dataset.id": experiment.dataset_id,
        "langfuse.experiment.item.id": item_id(trace.experiment, trace.item),
        "langfuse.experiment.item.root_observation_id": trace.root.id,
    }


def _of_span(span: Span) -> Attributes:
    is_judge = span.metadata.get("caller") == "judge"
    attributes: Attributes = {
        "langfuse.observation.type": "evaluator" if is_judge else _TYPES.get(span.kind, "span"),
        "langfuse.observation.input": _text(span.input),
        "langfuse.observation.output": _text(span.output),
    }
    for key, value in span.metadata.items():
        attributes[_METADATA + key] = value
    if span.call_id:
        attributes[_METADATA + "tool_call_id"] = span.call_id
    if span.error is not None:
        attributes["langfuse.observation.level"] = "ERROR"
        attributes["langfuse.observation.status_message"] = span.error
        attributes[_METADATA + "error_type"] = span.error_type
    return attributes


def _of_generation(span: Span) -> Attributes:
    # Langfuse adds the kinds of token together, so `input` must leave out the cached ones.
    uncached, cached = span.input_tokens, span.cached_tokens
    if uncached is not None and cached:
        cached = min(cached, uncached)
        uncached -= cached
    counts = {"input": uncached, "input_cached_tokens": cached, "output": span.output_tokens}
    usage = {kind: count for kind, count in counts.items() if count is not None}
    cost = None if span.cost is None else {"total": span.cost}
    shown: Attributes = {}
    if span.tools:
        given = {"messages": span.input or [], "tools": span.openai_tools}
        shown["langfuse.observation.input"] = to_text(given)
    if span.output and "reasoning" in span.output:
        answer = dict(span.output)
        answer["thinking"] = [{"type": "thinking", "content": answer.pop("reasoning")}]
        shown["langfuse.observation.output"] = to_text(answer)
    return shown | {
        "langfuse.observation.model.name": span.model,
        "langfuse.observation.model.parameters": span.parameters or None,
        "langfuse.observation.usage_details": usage or None,
        "langfuse.observation.cost_details": cost,
        _METADATA + "provider": span.provider,
    }


def _of_root(root: Span, link: bool) -> Attributes:
    """The root's input and output stand for the trace, in the session and experiment views."""
    attributes: Attributes = {}
    trace = root.trace
    leading_up, _ = trace.conversation()
    if len(leading_up) > 1:
        attributes["langfuse.observation.input"] = to_text(leading_up)
    if link and trace.experiment and trace.item:
        experiment = experiment_of(trace.experiment, trace.trial)
        versions = trace.experiment.get("versions", {})
        attributes |= {
            "langfuse.experiment.item.version": versions.get(item_id(trace.experiment, trace.item)),
            "langfuse.experiment.description": experiment.description,
            "langfuse.experiment.item.expected_output": trace.item.expected or None,
            "langfuse.experiment.item.metadata": trace.item.metadata,
        }
    return attributes


def _text(value: Any) -> str | None:
    return None if value is None else to_text(value)
