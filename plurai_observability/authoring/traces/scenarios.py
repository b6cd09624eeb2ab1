"""Makes a scenario of each conversation: its history, one user turn, and the tools' answers."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from plurai_observability.authoring.traces.conversation import joined, read_turns, what_is_lacking
from plurai_observability.authoring.traces.exports import Trace
from plurai_observability.authoring.traces.secrets import TraceRedactor
from plurai_observability.authoring.traces.turns import Call, Turn
from plurai_observability.records.events import Message
from plurai_observability.records.redaction import REDACTED
from plurai_observability.reports.text import counted
from plurai_observability.util.json import escape_surrogates, to_text

TAG = "from-trace"
_CUT = re.compile(r"… \[cut: \d+ characters in full\]")


@dataclass
class Conversion:
    """What became of one conversation."""

    origin: str
    scenario: dict[str, Any] | None = None
    turn: int = 0
    turns: int = 0
    notes: list[str] = field(default_factory=list)
    """Without a scenario, why there is none."""


def convert(traces: Sequence[Trace], turn: int | None, redactor: TraceRedactor) -> list[Conversion]:
    """`turn` counts user turns from 1, or back from -1. None is the last."""
    threads: dict[tuple[str, str], list[Trace]] = {}
    for trace in traces:
        key = ("thread", thread_id) if (thread_id := trace.thread_id) else ("trace", trace.id)
        threads.setdefault(key, []).append(trace)
    return [
        _convert(sorted(thread, key=lambda trace: trace.started_at), turn or -1, redactor)
        for thread in threads.values()
    ]


def _convert(thread: list[Trace], number: int, redactor: TraceRedactor) -> Conversion:
    last = thread[-1]
    more = f" and {len(thread) - 1} before it in its thread" * (len(thread) > 1)
    made = Conversion(redactor.text(escape_surrogates(f"trace {last.id}{more}, in {last.source}")))
    turns: list[Turn] = []
    for trace in thread:
        read = read_turns(trace.root)
        if any(turn.user for turn in read):
            turns = joined(turns, read)
        elif len(thread) > 1:
            made.notes.append(f"trace {trace.id} is left out: {what_is_lacking(trace.root)}")
        else:
            made.notes.append(what_is_lacking(trace.root))
    spoken = [at for at, turn in enumerate(turns) if turn.user]
    made.turns = len(spoken)
    if not spoken:
        return made
    if abs(number) > len(spoken):
        made.notes.append(f"it has {counted(len(spoken), 'user turn')}, and --turn is {number}")
        return made
    made.turn = number if number > 0 else len(spoken) + 1 + number
    at = spoken[made.turn - 1]
    if not turns[at].words.strip():
        remedy = "Record message content, or choose another with --turn"
        made.notes.append(f"user turn {made.turn} has no text. {remedy}")
        return made
    made.scenario = _scenario(turns[:at], turns[at], last.id, redactor)
    made.notes += _caveats(turns[at], made.scenario)
    if not all(trace.started_at for trace in thread):
        made.notes.append(
            "it has no times in ISO 8601 or as numbers, so the order of its spans is a guess"
        )
    return made


def _scenario(
    before: list[Turn], turn: Turn, trace_id: str, redactor: TraceRedactor
) -> dict[str, Any]:
    words = redactor.text(turn.words)
    # The end of the id, because a UUID of version 7 starts with the time.
    ending = re.sub(r"[\W_]", "", trace_id)[-8:]
    opening = "-".join(re.findall(r"[^\W_]+", re.sub("['\u2019]", "", words.lower()))[:5])[:40]
    scenario = {
        "id": "-".join(filter(None, (opening.strip("-"), ending))) or "trace",
        "tags": [TAG],
        "now": turn.started_at > 0
        and datetime.fromtimestamp(turn.started_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "resume_seed": list(_seed(before, redactor)),
        "user": {"script": [words]},
        "evals": _evals(turn),
        "mock_answers": _answers(before, turn, redactor),
    }
    return {key: value for key, value in scenario.items() if value}


def _seed(turns: Sequence[Turn], redactor: TraceRedactor) -> Iterator[Message]:
    """Providers refuse a call that has no result or no id, so neither is written."""
    numbers = itertools.count(1)
    for turn in turns:
        if turn.user:
            yield {"role": "user", "content": redactor.data(turn.user["content"])}
        for step in turn.steps:
            calls = [(c.id or f"call_{next(numbers)}", c) for c in step.calls if c.answered]
            message: Message = {"role": "assistant", "content": redactor.text(step.text)}
            if calls:
                message["tool_calls"] = [
                    {"id": call_id, "type": "function", "function": _function(call, redactor)}
                    for call_id, call in calls
                ]
            if calls or step.text:
                yield message
            for call_id, call in calls:
                content = redactor.text(to_text(call.result) if call.shown is None else call.shown)
                yield {"role": "tool", "tool_call_id": call_id, "content": content}


def _function(call: Call, redactor: TraceRedactor) -> dict[str, str]:
    return {"name": call.tool, "arguments": to_text(redactor.data(call.args or {}))}


def _evals(turn: Turn) -> list[dict[str, Any]]:
    tools = dict.fromkeys(call.tool for call in turn.calls)
    evals = [{"name": f"called {tool}", "tool_called": tool} for tool in tools]
    if turn.reply or not evals:
        evals.append({"name": "replied", "reply_matches": r"\S"})
    return evals


def _answers(before: list[Turn], turn: Turn, redactor: TraceRedactor) -> list[dict[str, Any]]:
    """This turn's, then the latest of each earlier call, which the agent may well make again."""
    calls = [call for call in turn.calls + turn.inner_calls if call.answered]
    seen = {(call.tool, to_text(call.args)) for call in calls}
    for call in reversed([call for old in before for call in old.calls + old.inner_calls]):
        if call.answered and (key := (call.tool, to_text(call.args))) not in seen:
            seen.add(key)
            calls.append(call)
    answers = [_answer(call, redactor) for call in calls]
    # The first answer that matches is given, and one with fewer arguments matches more calls.
    tools = list(dict.fromkeys(call.tool for call in calls))
    return sorted(answers, key=lambda a: (tools.index(a["tool"]), -len(a.get("args", ()))))


def _answer(call: Call, redactor: TraceRedactor) -> dict[str, Any]:
    answer: dict[str, Any] = {"tool": call.tool}
    # No call would match a redacted value.
    redacted = redactor.data(call.args or {}).items()
    if args := {name: value for name, value in redacted if REDACTED not in name + to_text(value)}:
        answer["args"] = args
    result = redactor.data(call.result)
    return answer | ({"error": to_text(result or "error")} if call.failed else {"result": result})


def _caveats(turn: Turn, scenario: dict[str, Any]) -> Iterator[str]:
    if silent := dict.fromkeys(call.tool for call in turn.calls if not call.answered):
        yield f"it has no result for a call of {', '.join(silent)}. Give that tool a mock"
    if turn.user and not isinstance(turn.user["content"], str):
        yield "the user sent an image or a file, which is left out. Add it under files:"
    if _CUT.search(to_text(scenario)):
        yield "the platform holds a long value only in part, and so does the scenario"
