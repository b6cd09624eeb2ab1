"""A span as a LangSmith run."""

import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from plurai_langsmith.api import Json
from plurai_observability.bridge import Span, Trace, stable_id, to_text

_RUN_TYPES = {"model": "llm", "tool": "tool"}
# LangSmith refuses a start about 24 hours back; the last hour is left for clocks that differ.
_OLDEST_START = timedelta(hours=23)
# Coarse, so that the trials of a run, and the tries of a trial, mostly move together.
_SHIFT_STEP = timedelta(hours=12)
_EPOCH = datetime(1970, 1, 1)
_SEGMENT_TIME = "%Y%m%dT%H%M%S%f"


@dataclass(frozen=True)
class Session:
    """LangSmith's word for a tracing project or an experiment."""

    id: str
    tenant_id: str


def as_uuid(hex_digits: str) -> str:
    return str(UUID(hex_digits, version=5))


def root_run_id(session_id: str, transcript_trace_id: str) -> str:
    """A run id can be used once in a workspace, so it depends on the session that gets it.

    A 409 then always means that this very session has the run, whoever sent it.
    """
    return as_uuid(stable_id(session_id, transcript_trace_id))


class RunTree:
    """Where the spans of one trace go, under which ids, and at which times."""

    def __init__(self, trace: Trace, session: Session) -> None:
        self.session = session
        self.root_id = root_run_id(session.id, trace.transcript_id)
        stem, last = self.root_id[:-8], int(self.root_id[-8:], 16)
        self.run_ids = {s.id: f"{stem}{last ^ place:08x}" for place, s in enumerate(trace.spans)}
        """By span id."""
        self.dotted_orders: dict[str, str] = {}
        """By span id. Those of stored runs are put here, since children must extend them."""
        overdue = timedelta(seconds=time.time() - trace.root.start_us / 1e6) - _OLDEST_START
        self.shift = max(math.ceil(overdue / _SHIFT_STEP), 0) * _SHIFT_STEP
        self._origin = _EPOCH + self.shift

    def run(self, span: Span) -> Json:
        trace, start = span.trace, self._time(span.start_us)
        metadata = span.metadata | {"thread_id": trace.thread_id}
        run: Json = {
            "id": self.run_ids[span.id],
            "trace_id": self.root_id,
            "dotted_order": self._dotted_order(span, start),
            "session_id": self.session.id,
            "name": span.name,
            "run_type": _RUN_TYPES.get(span.kind, "chain"),
            "start_time": f"{start}Z",
            "end_time": f"{self._time(span.end_us)}Z",
            "extra": {"metadata": metadata},
        }
        run["inputs"], run["outputs"] = _inputs_and_outputs(span)
        if span.parent:
            run["parent_run_id"] = self.run_ids[span.parent.id]
        else:
            run["tags"] = trace.tags
            metadata["transcript_trace_id"] = trace.transcript_id
            if trace.agent_version:
                metadata["revision_id"] = trace.agent_version
            if trace.experiment and trace.item:
                run["reference_example_id"] = trace.experiment["examples"][trace.item.id]
        if span.kind == "model":
            metadata |= _model_facts(span)
        if span.call_id:
            metadata["tool_call_id"] = span.call_id
        if span.error is not None:
            run["error"], metadata["error_type"] = span.error, span.error_type
        if self.shift:
            metadata["true_start_time"] = span.started_at.isoformat()
            metadata["true_end_time"] = span.ended_at.isoformat()
        return run

    def _time(self, microseconds: int) -> str:
        return (self._origin + timedelta(0, 0, microseconds)).isoformat("T", "microseconds")

    def _dotted_order(self, span: Span, start: str) -> str:
        digits = start.replace("-", "").replace(":", "").replace(".", "")
        order = f"{digits}Z{self.run_ids[span.id]}"
        if parent := span.parent:
            above = self.dotted_orders.get(parent.id)
            order = f"{above or self._dotted_order(parent, self._time(parent.start_us))}.{order}"
        self.dotted_orders[span.id] = order
        return order


def trace_start(dotted_order: str) -> datetime:
    return datetime.strptime(dotted_order.partition("Z")[0], _SEGMENT_TIME).replace(tzinfo=UTC)


def _inputs_and_outputs(span: Span) -> tuple[Json, Json]:
    """In the shapes that LangSmith shows as a chat."""
    if span.kind == "model":
        choices = span.output and [{"index": 0, "message": span.output}]
        return _under("messages", span.input), _under("choices", choices)
    if span.kind == "trial" and span.messages and not _is_pipeline(span):
        earlier, reply = span.trace.conversation()
        return {"messages": earlier}, {"messages": reply}
    if span.kind in ("trial", "turn"):
        return _said("user", span.input), _said("assistant", span.output)
    inputs = span.input if isinstance(span.input, dict) else _under("input", span.input)
    return inputs, _under("output", span.output)


def _is_pipeline(root: Span) -> bool:
    return isinstance(root.input, dict) and sum(m["role"] == "user" for m in root.messages) == 1


def _said(role: str, content: Any) -> Json:
    if content is None or isinstance(content, dict):
        return content or {}
    return {"messages": [{"role": role, "content": to_text(content)}]}


def _under(key: str, value: Any) -> Json:
    return {} if value is None else {key: value}


def _model_facts(span: Span) -> Json:
    amounts = {
        "input_tokens": span.input_tokens,
        "output_tokens": span.output_tokens,
        "total_tokens": span.total_tokens,
        "total_cost": span.cost,
    }
    usage: Json = {key: amount for key, amount in amounts.items() if amount is not None}
    if span.cached_tokens:
        usage["input_token_details"] = {"cache_read": span.cached_tokens}
    facts = {
        "ls_model_type": "chat",
        "ls_provider": span.provider,
        "ls_model_name": span.model,
        "usage_metadata": usage,
    }
    return {key: value for key, value in facts.items() if value}
