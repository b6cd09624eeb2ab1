"""A span as a LangSmith run."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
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
_MILLISECOND = timedelta(milliseconds=1)
_EPOCH = datetime(1970, 1, 1)
_SEGMENT_TIME = "%Y%m%dT%H%M%S%f"


@dataclass(frozen=True)
class Session:
    """LangSmith's word for a tracing project or an experiment."""

    id: str
    tenant_id: str


def as_uuid(hex_digits: str) -> str:
    return str(UUID(hex_digits, version=5))


def uuids_in(texts: Sequence[str]) -> Iterator[str]:
    """Those that are UUIDs. LangSmith refuses a whole query for one id that is not."""
    for text in texts:
        try:
            yield str(UUID(text))
        except ValueError:
            continue


def id_ending(run_id: str) -> str:
    """The digits after the time and the version."""
    return run_id[15:]


class RunTree:
    """Where the spans of one trace go, under which ids, and at which times.

    A run id can be used once in a workspace, so ours derive from the session as well as the
    trace. A 409 then always means that this very session has the run, whoever sent it.

    With `timed_ids` they are version 7, and begin with the start time that is sent. That time
    changes when an old trial is shifted, so what an earlier try stored must be `adopt`ed first.
    Without, they are version 5, as release 0.1 made them. Both kinds end in the same digits.
    """

    def __init__(self, trace: Trace, session: Session, *, timed_ids: bool) -> None:
        self.trace, self.session, self.timed_ids = trace, session, timed_ids
        overdue = timedelta(seconds=time.time() - trace.root.start_us / 1e6) - _OLDEST_START
        self._shifts = max(math.ceil(overdue / _SHIFT_STEP), 0)
        self.shift = self._shifts * _SHIFT_STEP
        self._origin = _EPOCH + self.shift
        root = as_uuid(stable_id(session.id, trace.transcript_id))
        stem, last = root[:-8], int(root[-8:], 16)
        self._untimed_ids = {s: f"{stem}{last ^ place:08x}" for place, s in enumerate(trace.spans)}
        self.run_ids = {span: self._run_id(span, self._shifts) for span in trace.spans}
        self.dotted_orders: dict[Span, str] = {}
        self.stored: set[Span] = set()
        self.was_searched = False

    @property
    def root_id(self) -> str:
        return self.run_ids[self.trace.root]

    @property
    def stored_root_id(self) -> str:
        """The id that the root went under, perhaps in an earlier try with another shift."""
        return str(self.trace.state.get("root_id") or self.root_id)

    @property
    def ids_may_have_changed(self) -> bool:
        return self.timed_ids and bool(self._shifts)

    def possible_root_ids(self) -> list[str]:
        return [self._run_id(self.trace.root, shifts) for shifts in range(self._shifts + 1)]

    def adopt(self, runs: Mapping[str, Json]) -> None:
        """Keeps the ids and dotted orders of stored runs, which their children must extend.

        `runs` is keyed by `id_ending`, and may hold those of other traces.
        """
        for span, run_id in self._untimed_ids.items():
            if run := runs.get(id_ending(run_id)):
                self.run_ids[span], self.dotted_orders[span] = run["id"], run["dotted_order"]
                self.stored.add(span)

    def _run_id(self, span: Span, shifts: int) -> str:
        if not self.timed_ids:
            return self._untimed_ids[span]
        start = f"{span.start_us // 1000 + shifts * _SHIFT_STEP // _MILLISECOND:012x}"
        return f"{start[:8]}-{start[8:]}-7{id_ending(self._untimed_ids[span])}"

    def run(self, span: Span) -> Json:
        trace, start = span.trace, self._time(span.start_us)
        metadata = span.metadata | {"thread_id": trace.thread_id}
        run: Json = {
            "id": self.run_ids[span],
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
            run["parent_run_id"] = self.run_ids[span.parent]
        else:
            run["tags"] = trace.tags
            metadata["transcript_trace_id"] = trace.transcript_id
            if trace.agent_version:
                metadata["revision_id"] = trace.agent_version
            if trace.experiment and trace.item:
                run["reference_example_id"] = trace.experiment["examples"][trace.item.id]
        if span.kind == "model":
            metadata |= _model_facts(span)
            if given := span.parameters | _under("tools", span.openai_tools or None):
                run["extra"]["invocation_params"] = given
        if trace.user_id:
            metadata["user_id"] = trace.user_id
        if span.call_id:
            metadata["tool_call_id"] = span.call_id
        if span.error is not None:
            run["error"], metadata["error_type"] = span.error, span.error_type
        if self.shift:
            metadata.setdefault("true_start_time", span.started_at.isoformat())
            metadata.setdefault("true_end_time", span.ended_at.isoformat())
        return run

    def _time(self, microseconds: int) -> str:
        return (self._origin + timedelta(0, 0, microseconds)).isoformat("T", "microseconds")

    def _dotted_order(self, span: Span, start: str) -> str:
        digits = start.replace("-", "").replace(":", "").replace(".", "")
        order = f"{digits}Z{self.run_ids[span]}"
        if parent := span.parent:
            above = self.dotted_orders.get(parent)
            order = f"{above or self._dotted_order(parent, self._time(parent.start_us))}.{order}"
        self.dotted_orders[span] = order
        return order


def trace_start(dotted_order: str) -> datetime:
    return datetime.strptime(dotted_order.partition("Z")[0], _SEGMENT_TIME).replace(tzinfo=UTC)


def _inputs_and_outputs(span: Span) -> tuple[Json, Json]:
    """In the shapes that LangSmith shows as a chat."""
    if span.kind == "model" or span.is_simulation:
        choices = span.output and [{"index": 0, "message": _with_reasoning_block(span.output)}]
        inputs = _under("messages", span.input) | _under("tools", span.openai_tools or None)
        return inputs, _under("choices", choices)
    if span.kind == "trial" and span.messages and not _is_pipeline(span):
        earlier, reply = span.trace.conversation()
        return {"messages": earlier}, {"messages": reply}
    if span.kind in ("trial", "turn"):
        return _said("user", span.input), _said("assistant", span.output)
    inputs = span.input if isinstance(span.input, dict) else _under("input", span.input)
    return inputs, _under("output", span.output)


def _with_reasoning_block(message: Json) -> Json:
    if "reasoning" not in message:
        return message
    shown = dict(message)
    content = shown.get("content") or []
    blocks = content if isinstance(content, list) else [{"type": "text", "text": to_text(content)}]
    shown["content"] = [{"type": "reasoning", "reasoning": shown.pop("reasoning")}, *blocks]
    return shown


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
