"""Builds a trial's span tree: trial, turns, and their model calls, tool calls and faults."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

from plurai_observability.bridge.trace.cleaning import (
    LARGEST_INTEGER,
    SpanSanitizer,
    cut_span,
    to_text,
)
from plurai_observability.bridge.trace.history import recent_history
from plurai_observability.bridge.trace.matching import match_models, match_tools, merged, own_spans
from plurai_observability.bridge.trace.types import Span, SpanKind, Trace
from plurai_observability.records.events import (
    Event,
    FaultEvent,
    Message,
    ModelCall,
    ToolEvent,
    TurnEvent,
)
from plurai_observability.records.otel import OwnSpan
from plurai_observability.records.prompts import Prompt, whole_prompts
from plurai_observability.records.trials import TrialResult, stable_id
from plurai_observability.util.json import to_jsonable

SUPPORT_BRANCH = "simulation (not the agent)"
_RAN_TO_ITS_END = ("passed", "failed", "not_measured")
_TURN_DETAILS = (
    "agent_state",
    "files",
    "interrupt",
    "interrupt_choice",
    "channel_inputs",
    "input_context",
    "appended_output",
)
_RESULT_DETAILS = ("reason", "world_changes", "resume_seed", "resume_state_dropped", "receipt")
_NUMBER = (int, float)
# OTLP counts nanoseconds in 63 bits.
_LAST_SECOND = 2**63 // 10**9


class TreeBuilder:
    """Fills one trace's `spans`. The same trial always gives the same spans and ids.

    Ids count up in the order in which spans are added. That order must never change, because a
    later release may have to finish a delivery that this one began.
    """

    def __init__(self, trace: Trace, sanitizer: SpanSanitizer) -> None:
        self._trace = trace
        self._sanitizer = sanitizer
        self._spans: list[Span] = []
        self._shown_messages: dict[int, tuple[Message, Message]] = {}
        """By the `id` of each prompt's message: the message, and its sanitized form."""
        # Ids count up from here, within 64 bits and never 0.
        self._first_id = int(stable_id(trace.id)[:16], 16) // 2 + 1

    def build(self, started_at: float, events: Sequence[Event], result: TrialResult) -> None:
        turns = [event for event in events if isinstance(event, TurnEvent)]
        tools: dict[int, list[ToolEvent]] = defaultdict(list)
        for event in events:
            if isinstance(event, ToolEvent):
                tools[event.turn].append(event)
        root = self._root(started_at, turns, result)
        rewards = [e.reward for e in events if isinstance(e, ToolEvent) and e.reward is not None]
        if rewards and all(isinstance(reward, _NUMBER) for reward in rewards):
            root.metadata["total_reward"] = self._sanitizer.value(to_jsonable(sum(rewards)))
        prompts = whole_prompts(call for turn in turns for call in turn.model_calls)
        turn_spans = {
            turn.index: self._turn(root, turn, tools.pop(turn.index, []), prompts) for turn in turns
        }
        for event in (event for outside_turns in tools.values() for event in outside_turns):
            self._tool(root, event)
        for event in events:
            if isinstance(event, FaultEvent):
                self._fault(root if event.turn is None else turn_spans.get(event.turn, root), event)
        if calls := result.support_calls:
            first = min(call.started_at for call in calls)
            branch = self._add("step", SUPPORT_BRANCH, root, first, first)
            branch.is_simulation = True
            for call, prompt in zip(calls, whole_prompts(calls), strict=True):
                self._support_call(branch, call, prompt)
        self._arrange(root)

    def _root(self, started_at: float, turns: list[TurnEvent], result: TrialResult) -> Span:
        root = self._add("trial", self._trace.scenario_id, None, started_at, result.ended_at)
        said = [
            {"role": role, "content": to_text(content)}
            for turn in turns
            for role, content in (("user", _asked(turn)), ("assistant", _answered(turn)))
            if content is not None
        ]
        root.messages = self._sanitizer.content(said) or []
        root.input = self._sanitizer.content(_first([_asked(turn) for turn in turns]))
        root.output = self._sanitizer.content(_first([_answered(turn) for turn in reversed(turns)]))
        root.metadata = self._trace.metadata | self._details(result, _RESULT_DETAILS)
        for name in ("ended_early_cause", "stop_reason"):
            if word := getattr(result, name):
                root.metadata[name] = self._sanitizer.name(word)
        # No score is posted for these, so their comments would otherwise be lost.
        if unposted := [v for v in result.verdicts if v.score is None or not result.scored]:
            root.metadata["unscored_checks"] = {
                self._sanitizer.name(verdict.name): self._sanitizer.prose(verdict.comment)
                for verdict in unposted
            }
        if result.status not in _RAN_TO_ITS_END:
            self._fail(root, result.reason, result.status)
        return root

    def _turn(
        self, root: Span, turn: TurnEvent, tools: list[ToolEvent], prompts: Iterator[Prompt]
    ) -> Span:
        """Takes one of `prompts` for each of the turn's model calls."""
        span = self._add("turn", f"turn {turn.index}", root, turn.started_at, turn.ended_at)
        span.input = self._sanitizer.content(_asked(turn))
        span.output = self._sanitizer.content(_answered(turn))
        span.metadata = {"turn": turn.index} | self._details(turn, _TURN_DETAILS)

        parents = own_spans(turn.spans)
        placed: dict[OwnSpan, Span] = {}
        measured: set[OwnSpan] = set()
        matches = match_models(turn.model_calls, list(parents)) if parents else {}
        for position, call in enumerate(turn.model_calls):
            prompt = next(prompts)
            if (own := matches.get(position)) and own.call:
                known = prompt if call.prompt else None
                placed[own] = self._model(span, merged(call, own.call), known)
                if call.watched:
                    measured.add(own)
            else:
                self._model(span, call, prompt)
        matches = match_tools(tools, list(parents)) if parents else {}
        for position, event in enumerate(tools):
            tool = self._tool(span, event)
            if own := matches.get(position):
                placed[own] = tool
        placed |= {own: self._own(span, own) for own in parents if own not in placed}
        for own, parent in parents.items():
            self._adopt(placed[own], own, placed[parent] if parent else span)
            if own not in measured:
                placed[own].start_us = _micros(own.source.started_at)
                placed[own].end_us = _micros(own.source.ended_at)
        return span

    def _model(self, parent: Span, call: ModelCall, prompt: Prompt | None) -> Span:
        """Without `prompt`, the call's `input` is the whole prompt as an instrumentor saw it."""
        sanitizer = self._sanitizer
        span = self._add(
            "model", call.model or "model call", parent, call.started_at, call.ended_at
        )
        self._show_exchange(span, call, prompt)
        if prompt and prompt.tools:
            names = [{"name": tool["name"]} for tool in prompt.tools]
            span.tools = sanitizer.value(prompt.tools if sanitizer.record_content else names)
        span.parameters = sanitizer.content(call.parameters) or {}
        span.model = sanitizer.name(call.model) if call.model else None
        span.provider = sanitizer.name(call.provider) if call.provider else None
        span.input_tokens = _count(call.input_tokens)
        span.output_tokens = _count(call.output_tokens)
        span.cached_tokens = _count(call.cached_tokens)
        span.cost = _amount(call.cost)
        return span

    def _support_call(self, parent: Span, call: ModelCall, prompt: Prompt) -> None:
        """A step, because platforms add every model span to the agent's tokens and cost."""
        name = f"{call.role}: {call.model or 'model call'}"
        span = self._add("step", name, parent, call.started_at, call.ended_at)
        span.is_simulation = True
        self._show_exchange(span, call, prompt)
        usage = {
            "tokens_in": _count(call.input_tokens),
            "tokens_out": _count(call.output_tokens),
            "dollars": _amount(call.cost),
        }
        # Platforms would price a span whose metadata had their usual names for these.
        span.metadata |= {f"{call.role}_{key}": n for key, n in usage.items() if n is not None}

    def _show_exchange(self, span: Span, call: ModelCall, prompt: Prompt | None) -> None:
        span.metadata = {"caller": call.role} | self._given(call, ("agent",))
        span.metadata |= {name: True for name in ("replayed", "injected") if vars(call)[name]}
        if call.error is not None:
            self._fail(span, call.error, "model_error")
        if not self._sanitizer.record_content:
            return
        sent = prompt.messages if prompt else call.input
        if not isinstance(sent, list):
            sent = [sent]
        elif call.prompt or not prompt:
            sent = recent_history(sent, call.input if prompt else _since_last_answer(sent))
        span.input = [self._prompt_message(message) for message in sent]
        if call.output or call.reasoning:
            span.output = _well_formed(self._sanitizer.value(call.output), "assistant")
        if call.reasoning:
            span.output["reasoning"] = self._sanitizer.value(call.reasoning)

    def _prompt_message(self, message: Message) -> Message:
        """Most messages come again in each later prompt, and are sanitized only once."""
        if id(message) not in self._shown_messages:
            shown = _well_formed(self._sanitizer.value(message), "user")
            self._shown_messages[id(message)] = message, shown
        return self._shown_messages[id(message)][1]

    def _tool(self, parent: Span, event: ToolEvent) -> Span:
        span = self._add("tool", event.tool, parent, event.started_at, event.ended_at)
        span.input = self._sanitizer.content(event.args)
        span.output = self._sanitizer.content(event.result)
        span.call_id = self._sanitizer.name(event.call_id) if event.call_id else None
        span.metadata = {"tool_status": event.status, "mode": event.mode}
        if event.injected:
            span.metadata["injected"] = True
        span.metadata |= self._given(event, ("agent", "app", "reward", "rewards"))
        span.metadata |= self._details(event, ("refusal", "world_changes"))
        if event.failed:
            self._fail(
                span, event.result, "tool_error" if event.status == "error" else event.status
            )
        return span

    def _fault(self, parent: Span, fault: FaultEvent) -> None:
        at = fault.at or parent.end_us / 1e6
        span = self._add("fault", f"{fault.owner} fault", parent, at, at)
        span.output = self._sanitizer.content(fault.message)
        span.metadata = {"owner": fault.owner} | self._details(fault, ("traceback",))
        self._fail(span, fault.message, fault.error_type or f"{fault.owner}_fault")
        if parent.kind == "turn" and parent.error is None:
            parent.error, parent.error_type = span.error, span.error_type

    def _own(self, turn: Span, own: OwnSpan) -> Span:
        if own.kind == "model" and own.call:
            return self._model(turn, own.call, None)
        span = self._add(own.kind, own.tool if own.kind == "tool" else own.source.name, turn, 0, 0)
        span.input, span.output = (
            self._sanitizer.content(own.input),
            self._sanitizer.content(own.output),
        )
        span.call_id = self._sanitizer.name(own.call_id) if own.call_id else None
        return span

    def _adopt(self, span: Span, own: OwnSpan, parent: Span) -> None:
        """Gives a span the place, the attributes and the error of the agent's own span."""
        span.parent = parent
        if (name := self._sanitizer.name(own.source.name)) != span.name:
            span.metadata["span_name"] = name
        span.metadata |= self._details(own, ("attributes",))
        if own.source.error is not None and span.error is None:
            self._fail(span, own.source.error, "error")

    def _add(
        self, kind: SpanKind, name: str, parent: Span | None, start: float, end: float
    ) -> Span:
        span = Span(
            trace=self._trace,
            kind=kind,
            name=self._sanitizer.name(name) or kind,
            id=f"{self._first_id + len(self._spans):016x}",
            parent=parent,
            start_us=_micros(start),
            end_us=_micros(end),
        )
        self._spans.append(span)
        return span

    def _fail(self, span: Span, message: object, error_type: str) -> None:
        span.error_type = self._sanitizer.name(error_type)
        span.error = self._sanitizer.prose(message or "") or span.error_type

    def _details(self, record: object, names: Sequence[str]) -> dict[str, Any]:
        """Like `_given`, for fields that hold content and so need RECORD_CONTENT."""
        return self._given(record, names) if self._sanitizer.record_content else {}

    def _given(self, record: object, names: Sequence[str]) -> dict[str, Any]:
        """The named fields that are not empty. A reward of 0 is not empty."""
        values = vars(record)
        return {n: self._sanitizer.value(v) for n in names if (v := values[n]) or v == 0}

    def _arrange(self, root: Span) -> None:
        """Orders the spans, and stretches their times so that each lies within its parent."""
        children: dict[Span | None, list[Span]] = defaultdict(list)
        for span in self._spans:
            children[span.parent].append(span)
        root.start_us = root.start_us or min(
            (span.start_us for span in self._spans if span.start_us), default=root.end_us
        )
        ordered, stack = self._trace.spans, [root]
        while stack:
            span = stack.pop()
            span.start_us = max(span.start_us, span.parent.start_us if span.parent else 0)
            span.end_us = max(span.end_us, span.start_us)
            cut_span(span, self._sanitizer.limit)
            ordered.append(span)
            if below := children.get(span):
                stack += sorted(below, key=attrgetter("start_us"))[::-1]
        for span in reversed(ordered):
            if span.parent:
                span.parent.end_us = max(span.parent.end_us, span.end_us)


def _asked(turn: TurnEvent) -> Any:
    files = [file.get("name") for file in turn.files]
    return _first([turn.inputs, turn.user or None, turn.interrupt_choice, files or None])


def _answered(turn: TurnEvent) -> Any:
    return _first([turn.output, turn.reply or None, (turn.interrupt or {}).get("prompt")])


def _first(values: Sequence[Any]) -> Any:
    for value in values:
        if value is not None:
            return value
    return None


def _since_last_answer(messages: list[Message]) -> list[Message]:
    """The end of a prompt, which no earlier call can have been sent."""
    for position in reversed(range(len(messages))):
        if isinstance(message := messages[position], dict) and message.get("role") == "assistant":
            return messages[position + 1 :]
    return messages


def _well_formed(message: Any, role: str) -> Message:
    """A copy that has a role, and in each tool call an id, a name and arguments as text."""
    if not isinstance(message, dict):
        return {"role": role, "content": to_text(message)}
    formed = message | {"role": to_text(message.get("role") or role)}
    if calls := formed.pop("tool_calls", None):
        formed["tool_calls"] = [
            _tool_call(c) for c in (calls if isinstance(calls, list) else [calls])
        ]
    return formed


def _tool_call(call: Any) -> dict[str, Any]:
    call = call if isinstance(call, dict) else {"arguments": call}
    function = call["function"] if isinstance(call.get("function"), dict) else call
    return {
        "id": to_text(call.get("id") or ""),
        "type": "function",
        "function": {
            "name": to_text(function.get("name") or ""),
            "arguments": to_text(function.get("arguments") or function.get("args") or {}),
        },
    }


def _amount(value: object, largest: int = LARGEST_INTEGER) -> float | None:
    return float(value) if isinstance(value, _NUMBER) and 0 <= value < largest else None


def _count(value: object) -> int | None:
    # Postgres keeps token counts in 32 bits.
    return None if (amount := _amount(value, 2**31)) is None else int(amount)


def _micros(seconds: Any) -> int:
    """Microseconds since the epoch, or 0 for a time that is missing or impossible."""
    is_time = isinstance(seconds, _NUMBER) and 0 <= seconds < _LAST_SECOND
    return round(seconds * 1e6) if is_time else 0
