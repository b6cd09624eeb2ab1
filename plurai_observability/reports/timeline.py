"""A trial as one sequence of things that happened, for the page and for plain text alike.

Every value is already text here: JavaScript would round large integers and reorder keys.
"""

import heapq
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from plurai_observability.records.events import (
    Event,
    FaultEvent,
    Message,
    ModelCall,
    ToolEvent,
    TurnEvent,
)
from plurai_observability.records.metrics import agent_seconds
from plurai_observability.records.trials import SCORED, FinishedTrial
from plurai_observability.reports.text import counted, dollars, duration, printable
from plurai_observability.util.json import to_text

LONGEST_VALUE = 50_000
_EMPTY: tuple[object, ...] = (None, "", [], {})
_NOT_COUNTED = "not counted against the agent"

Tone = Literal["", "bad", "warn", "injected"]
"""`bad` went wrong, `warn` went wrong outside the agent, and the scenario asked for `injected`."""


@dataclass(kw_only=True)
class Entry:
    kind: Literal["user", "agent", "model", "tool", "fault", "note"]
    """A note is background, which the page folds and plain text leaves out."""
    title: str
    text: str = ""
    """What was said, a tool's arguments, or why a model gave no answer."""
    result: str | None = None
    tone: Tone = ""
    actor: str = ""
    """Which agent did it, where there are several."""
    badges: list[str] = field(default_factory=list)
    changes: list[tuple[str, str | None, str]] = field(default_factory=list)
    """Each field that a call wrote: its path, its value before if that is known, and after."""
    facts: list[tuple[str, str]] = field(default_factory=list)
    details: list[tuple[str, str]] = field(default_factory=list)
    """Like `facts`, but shown only on request."""
    measures: str = ""
    """Time, tokens and cost, which differ between runs that did the same."""
    call: int | None = None
    """For a model call: its place among the trial's, where the page finds its prompt."""


@dataclass
class Section:
    title: str
    entries: list[Entry]


def shown(value: object) -> str:
    """JSON data as text of a bounded length, with its control characters written as escapes."""
    text = to_text(value)
    if len(text) > LONGEST_VALUE:
        text = f"{text[:LONGEST_VALUE]}… [cut: {len(text):,} characters in the run folder]"
    return printable(text.replace("\r\n", "\n"))


def literal(value: object) -> str:
    """As `shown`, with text in quotes, so that "40" and 40 differ."""
    return shown(json.dumps(value, ensure_ascii=False))


def labelled(values: Mapping[str, object]) -> list[tuple[str, str]]:
    return [(label, shown(value)) for label, value in values.items() if value not in _EMPTY]


class WorldLog:
    """Remembers the world's values seen so far, to show what each write replaced.

    The store does not keep a set's shared world, so a value that only it holds is unknown.
    """

    def __init__(self, start: Mapping[str, Any] | None = None) -> None:
        self._rows = {name: dict(row or {}) for name, row in (start or {}).items()}

    def changes(self, written: Mapping[str, Any]) -> list[tuple[str, str | None, str]]:
        found: list[tuple[str, str | None, str]] = []
        for entity_id, fields in written.items():
            if fields is None:
                self._rows.pop(entity_id, None)
                found.append((shown(entity_id), None, "deleted"))
                continue
            row = self._rows.setdefault(entity_id, {})
            for name, value in fields.items():
                before, after = literal(row[name]) if name in row else None, literal(value)
                if before != after:
                    found.append((shown(f"{entity_id}.{name}"), before, after))
            row.update(fields)
        return found


class TimelineBuilder:
    """Takes a trial's events as they come. A turn's tool calls arrive before the turn does."""

    def __init__(
        self, world: Mapping[str, Any] | None = None, excuses: Iterable[FaultEvent] = ()
    ) -> None:
        """`excuses` are the trial's faults that are not the agent's, if they are known already."""
        self._world = WorldLog(world)
        self._excuses = list(excuses)
        self._tool_calls: list[ToolEvent] = []
        self._model_calls = 0

    def take(self, event: Event) -> Section | None:
        if isinstance(event, ToolEvent):
            self._tool_calls.append(event)
            return None
        if isinstance(event, FaultEvent):
            title = "Outside the conversation" if event.turn is None else f"Turn {event.turn}"
            return Section(title, [self._fault(event)])
        calls, self._tool_calls = self._tool_calls, []
        reply = _reply(event, agent_seconds([*calls, event]))
        entries = [*_asked(event), *self._steps(event, calls), reply, *_background(event)]
        return Section(f"Turn {event.index}", entries)

    def _steps(self, turn: TurnEvent, tool_calls: Sequence[ToolEvent]) -> Iterator[Entry]:
        """The calls in order of time. What was said follows the model call that wrote it."""
        unsaid = list(turn.said_before or ())
        steps: Iterable[ModelCall | ToolEvent] = heapq.merge(
            turn.model_calls, tool_calls, key=lambda call: call.started_at
        )
        for call in steps:
            if isinstance(call, ToolEvent):
                yield self._tool(call)
                continue
            yield model_entry(call, self._model_calls)
            self._model_calls += 1
            if unsaid and _wrote(call, unsaid[0]):
                text = shown(unsaid.pop(0))
                yield Entry(kind="agent", title="Agent", text=text, actor=_actor(call))
        yield from (Entry(kind="agent", title="Agent", text=shown(text)) for text in unsaid)

    def _tool(self, call: ToolEvent) -> Entry:
        # A broken mock answers the call with the message of its fault.
        is_broken = call.failed and any(call.result == fault.message for fault in self._excuses)
        # A tool that the bench does not name is stopped, with a fault in the same turn.
        is_stopped = (call.refusal or {}).get("by") == "harness" and any(
            (fault.owner, fault.turn) == ("harness", call.turn) for fault in self._excuses
        )
        tone: Tone = "bad" if call.failed else ""
        badges = [call.status.replace("_", " ")] * (call.status != "ok")
        if is_broken or is_stopped:
            tone, badges = "warn", [*badges, _NOT_COUNTED]
        elif call.injected:
            tone, badges = "injected", ["injected", *badges]
        badges += ["arguments rejected"] * call.rejected
        # "real" on a call that never ran would say that a real tool did.
        has_run = call.status not in ("denied", "not_dispatchable") and not call.rejected
        badges += [call.mode] * (has_run and call.mode != "mock" and not call.app)
        if call.reward is not None:
            badges.append(f"reward {call.reward:g}")
        is_summed = list(call.rewards.values()) != [call.reward] or call.reward is None
        return Entry(
            kind="tool",
            title=shown(call.tool),
            text=shown(call.args),
            result=shown(call.result),
            tone=tone,
            actor=_actor(call),
            badges=badges,
            changes=self._world.changes(call.world_changes),
            facts=labelled({"Refusal": call.refusal, "Rewards": call.rewards if is_summed else {}}),
            measures=duration(call.ended_at - call.started_at),
        )

    def _fault(self, fault: FaultEvent) -> Entry:
        if fault.owner != "agent":
            self._excuses.append(fault)
        title = f"{fault.owner.capitalize()} fault"
        if fault.owner == "agent" and self._excuses:
            # An agent usually raises when its mock or provider breaks, and is not to blame.
            title = f"Raised with the {self._excuses[0].owner} fault"
        return Entry(
            kind="fault",
            title=title,
            text=shown(fault.message),
            tone="warn" if self._excuses else "bad",
            badges=[_NOT_COUNTED] * bool(self._excuses),
            details=labelled({"Traceback": fault.traceback}),
        )


def timeline(trial: FinishedTrial, world: Mapping[str, Any] | None = None) -> list[Section]:
    """`world` holds the rows that the scenario itself set."""
    sections = []
    if seed := trial.result.resume_seed:
        sections.append(Section("Resumed history", [e for m in seed for e in _history(m)]))
    faults = (event for event in trial.events if isinstance(event, FaultEvent))
    builder = TimelineBuilder(world, (fault for fault in faults if fault.owner != "agent"))
    for section in filter(None, map(builder.take, trial.events)):
        if sections and sections[-1].title == section.title:
            sections[-1].entries += section.entries
        else:
            sections.append(section)
    if trial.result.status not in SCORED:
        # The trial can be unscored with no other fault, as when the agent met a step limit.
        for entry in (entry for section in sections for entry in section.entries):
            if (entry.kind, entry.tone) == ("fault", "bad"):
                entry.tone, entry.badges = "warn", [_NOT_COUNTED]
    return sections


def total_reward(events: Sequence[Event]) -> str | None:
    """The sum over an episode's steps. None if nothing rewards them."""
    steps = [e for e in events if isinstance(e, ToolEvent) and (e.rewards or e.reward)]
    if not steps:
        return None
    known = [step.reward for step in steps if step.reward is not None]
    failed = len(steps) - len(known)
    without = f", without {counted(failed, 'step')} whose reward failed" * bool(failed)
    return f"{math.fsum(known):.10g}{without}"


def model_entry(call: ModelCall, place: int) -> Entry:
    seconds = call.ended_at - call.started_at
    # We time our own calls. An agent's are timed only if they were seen as HTTP requests.
    is_measured = call.watched or call.role != "agent"
    time = duration(seconds) if is_measured else f"about {duration(seconds)}" * (seconds > 0)
    badges = ["injected"] * call.injected + ["error"] * bool(call.error)
    failure: Tone = "bad" if call.error_owner == "agent" else "warn"
    return Entry(
        kind="model",
        title=shown(f"{call.role.capitalize()}: " * (call.role != "agent") + (call.model or "")),
        text=shown(call.error or ""),
        tone="injected" if call.injected else failure if call.error else "",
        actor=_actor(call),
        badges=badges + ["replayed"] * call.replayed,
        measures=" · ".join(filter(None, (time, usage_text([call])))),
        call=place,
    )


def usage_text(calls: Sequence[ModelCall]) -> str:
    parts = []
    if any(call.input_tokens is not None or call.output_tokens is not None for call in calls):
        taken = sum(call.input_tokens or 0 for call in calls)
        given = sum(call.output_tokens or 0 for call in calls)
        parts.append(f"{taken:,} tokens in, {given:,} out")
    if costs := [call.cost for call in calls if call.cost is not None]:
        parts.append(dollars(sum(costs)))
    return ", ".join(parts)


def _actor(call: ModelCall | ToolEvent | None) -> str:
    return shown(call.agent) if call and call.agent else ""


def _wrote(call: ModelCall, text: str) -> bool:
    content = call.output.get("content")
    return isinstance(content, str) and content.strip() == text.strip()


def _asked(turn: TurnEvent) -> Iterator[Entry]:
    if turn.inputs is not None:
        yield Entry(kind="user", title="Inputs", text=shown(turn.inputs))
    elif turn.index:
        facts = [("File", shown(_file(file))) for file in turn.files]
        if turn.interrupt_choice is not None:
            facts.append(("Chose", literal(turn.interrupt_choice)))
        facts += labelled({"Channel inputs": turn.channel_inputs})
        yield Entry(kind="user", title="User", text=shown(turn.user), facts=facts)


def _file(file: Mapping[str, Any]) -> str:
    """The size is text where a `redact` pattern matched its digits."""
    return f"{file.get('name')} ({file.get('content_type')}, {file.get('size_bytes')} bytes)"


def _reply(turn: TurnEvent, seconds: float) -> Entry:
    writer = next((call for call in reversed(turn.model_calls) if _wrote(call, turn.reply)), None)
    pause = turn.interrupt or {}
    asked = {"Asks": pause.get("prompt") or pause.get("value"), "Choices": pause.get("choices")}
    return Entry(
        kind="agent",
        title="Agent" if turn.inputs is None else "Output",
        text=shown(turn.reply if turn.output is None else turn.output),
        actor=_actor(writer),
        badges=["paused to ask"] * (turn.interrupt is not None),
        facts=labelled(asked | {"Also gave": turn.appended_output}),
        measures=duration(seconds),
    )


def _background(turn: TurnEvent) -> Iterator[Entry]:
    spans = {
        shown(f"Span {number}. {span.name} ({duration(span.ended_at - span.started_at)})"): (
            span.attributes | ({"error": span.error} if span.error else {}) or "no attributes"
        )
        for number, span in enumerate(turn.spans, 1)
    }
    kept = {"Agent state": turn.agent_state, "Input context": turn.input_context}
    parts = [counted(len(spans), "span")] * bool(spans)
    parts += [label.lower() for label, value in kept.items() if value]
    if parts:
        yield Entry(kind="note", title=", ".join(parts), details=labelled(kept | spans))


def _history(message: Message) -> Iterator[Entry]:
    role, content = message.get("role"), shown(message.get("content") or "")
    if role == "user":
        yield Entry(kind="user", title="User", text=content)
    elif role == "tool":
        yield Entry(kind="tool", title=shown(message.get("name") or "result"), result=content)
    elif role != "assistant":
        yield Entry(kind="note", title=shown(f"{role} message"), details=[("Content", content)])
    elif content:
        yield Entry(kind="agent", title="Agent", text=content)
    for call in message.get("tool_calls") or ():
        function = call["function"] if isinstance(call.get("function"), dict) else call
        arguments = function.get("arguments", function.get("args", ""))
        yield Entry(kind="tool", title=shown(function.get("name", "")), text=shown(arguments))
