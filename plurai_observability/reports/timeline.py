"""A trial as one sequence of things that happened, for the page and for plain text alike.

Every value is already text here: JavaScript would round large integers and reorder keys.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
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
from plurai_observability.records.trials import FinishedTrial
from plurai_observability.reports.text import counted, dollars, duration, printable
from plurai_observability.util.json import dumps, to_text

_LONGEST_VALUE = 50_000
_EMPTY: tuple[object, ...] = (None, "", [], {})


@dataclass(kw_only=True)
class Entry:
    kind: Literal["user", "agent", "tool", "fault", "note"]
    """A note is background, which the page folds and plain text leaves out."""
    title: str
    text: str = ""
    """What was said, or a tool's arguments."""
    result: str | None = None
    failed: bool = False
    badges: list[str] = field(default_factory=list)
    changes: list[tuple[str, str | None, str]] = field(default_factory=list)
    """Each field that a call wrote: its path, its value before if that is known, and after."""
    facts: list[tuple[str, str]] = field(default_factory=list)
    details: list[tuple[str, str]] = field(default_factory=list)
    """Like `facts`, but shown only on request."""
    measures: str = ""
    """Time, tokens and cost, which differ between runs that did the same."""


@dataclass
class Section:
    title: str
    entries: list[Entry]


def shown(value: object) -> str:
    """Clean data as text that cannot act on its surroundings."""
    text = to_text(value)
    if len(text) > _LONGEST_VALUE:
        text = f"{text[:_LONGEST_VALUE]}… [cut: {len(text):,} characters in the run folder]"
    return printable(text.replace("\r\n", "\n"))


def literal(value: object) -> str:
    """As `shown`, with text in quotes, so that "40" and 40 differ."""
    return shown(json.dumps(value, ensure_ascii=False))


def labelled(values: Mapping[str, object]) -> list[tuple[str, str]]:
    return [(label, shown(value)) for label, value in values.items() if value not in _EMPTY]


class WorldLog:
    """Remembers the values seen so far. The store keeps no shared world, so others are unknown."""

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


class Narrator:
    """Takes a trial's events as they come. A turn's calls arrive before the turn does."""

    def __init__(self, world: Mapping[str, Any] | None = None) -> None:
        self._world = WorldLog(world)
        self._calls: list[ToolEvent] = []

    def take(self, event: Event) -> Section | None:
        if isinstance(event, ToolEvent):
            self._calls.append(event)
            return None
        if isinstance(event, FaultEvent):
            title = "Outside the conversation" if event.turn is None else f"Turn {event.turn}"
            return Section(title, [_fault(event)])
        calls, self._calls = self._calls, []
        answer = _answer(event, agent_seconds([*calls, event]))
        entries = [*_asked(event), *map(self._tool, calls), answer, *_workings(event)]
        return Section(f"Turn {event.index}", entries)

    def _tool(self, call: ToolEvent) -> Entry:
        badges = [call.status.replace("_", " ")] * (call.status != "ok")
        badges += ["injected"] * call.injected + [call.mode] * (
            call.mode != "mock" and not call.app
        )
        if call.reward is not None:
            badges.append(f"reward {call.reward:g}")
        is_summed = list(call.rewards.values()) != [call.reward] or call.reward is None
        return Entry(
            kind="tool",
            title=shown(call.tool),
            text=shown(call.args),
            result=shown(call.result),
            failed=call.failed,
            badges=badges,
            changes=self._world.changes(call.world_changes),
            facts=labelled({"Refusal": call.refusal, "Rewards": call.rewards if is_summed else {}}),
            measures=duration(call.ended_at - call.started_at),
        )


def timeline(trial: FinishedTrial, world: Mapping[str, Any] | None = None) -> list[Section]:
    """`world` holds the rows that the scenario itself set."""
    sections = []
    if seed := trial.result.resume_seed:
        sections.append(Section("Resumed history", [e for m in seed for e in _history(m)]))
    for section in filter(None, map(Narrator(world).take, trial.events)):
        if sections and sections[-1].title == section.title:
            sections[-1].entries += section.entries
        else:
            sections.append(section)
    return sections


def model_calls(title: str, calls: Sequence[ModelCall]) -> Entry:
    details = []
    for number, call in enumerate(calls, 1):
        name = shown(f"{number}. {call.role}" + f", {call.model}" * bool(call.model))
        usage = _usage([call])
        sides = {"input": call.input, "output" + f" ({usage})" * bool(usage): call.output}
        # Half of a report is these. The page indents them, so the fastest JSON will do.
        details += [(f"{name}: {k}", shown(dumps(v).decode())) for k, v in sides.items() if v]
    return Entry(kind="note", title=title, details=details, measures=_usage(calls))


def _usage(calls: Sequence[ModelCall]) -> str:
    parts = []
    if any(call.input_tokens is not None or call.output_tokens is not None for call in calls):
        taken = sum(call.input_tokens or 0 for call in calls)
        given = sum(call.output_tokens or 0 for call in calls)
        parts.append(f"{taken:,} tokens in, {given:,} out")
    if costs := [call.cost for call in calls if call.cost is not None]:
        parts.append(dollars(sum(costs)))
    return ", ".join(parts)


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


def _answer(turn: TurnEvent, seconds: float) -> Entry:
    pause = turn.interrupt or {}
    asked = {"Asks": pause.get("prompt") or pause.get("value"), "Choices": pause.get("choices")}
    return Entry(
        kind="agent",
        title="Agent" if turn.inputs is None else "Output",
        text=shown(turn.reply if turn.output is None else turn.output),
        badges=["paused to ask"] * (turn.interrupt is not None),
        facts=labelled(asked | {"Also gave": turn.appended_output}),
        measures=duration(seconds),
    )


def _workings(turn: TurnEvent) -> Iterator[Entry]:
    spans = {
        shown(f"Span {number}. {span.name} ({duration(span.ended_at - span.started_at)})"): (
            span.attributes | ({"error": span.error} if span.error else {}) or "no attributes"
        )
        for number, span in enumerate(turn.spans, 1)
    }
    kept = {"Agent state": turn.agent_state, "Input context": turn.input_context}
    parts = [counted(len(turn.model_calls), "model call")] * bool(turn.model_calls)
    parts += [counted(len(spans), "span")] * bool(spans)
    parts += [label.lower() for label, value in kept.items() if value]
    if parts:
        note = model_calls(", ".join(parts), turn.model_calls)
        note.details += labelled(kept | spans)
        yield note


def _fault(fault: FaultEvent) -> Entry:
    return Entry(
        kind="fault",
        title=f"{fault.owner.capitalize()} fault",
        text=shown(fault.message),
        failed=fault.owner == "agent",
        badges=["not counted against the agent"] * (fault.owner != "agent"),
        details=labelled({"Traceback": fault.traceback}),
    )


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
