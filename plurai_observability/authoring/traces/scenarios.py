"""Makes a scenario of each conversation: its history, one user turn, and the tools' answers."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from plurai_observability.authoring.set_file import id_from
from plurai_observability.authoring.traces.conversation import joined, read_turns, what_is_lacking
from plurai_observability.authoring.traces.exports import Trace
from plurai_observability.authoring.traces.reviews import approves
from plurai_observability.authoring.traces.turns import Call, Turn, unread_tool_spans
from plurai_observability.bridge.trace.reading import Review
from plurai_observability.records.events import Message
from plurai_observability.records.redaction import REDACTED, Redactor
from plurai_observability.reports.text import counted
from plurai_observability.util.json import escape_surrogates, to_text

TAG = "from-trace"
_HEEDS = (
    "The agent makes no mistake that this review points out. "
    "A reviewer wrote it about an earlier answer to the same request:\n"
)
CUT = re.compile(r"… \[cut: \d+ characters in full\]")


@dataclass
class Conversion:
    """What became of one conversation."""

    origin: str
    scenario: dict[str, Any] | None = None
    turn: int = 0
    turns: int = 0
    notes: list[str] = field(default_factory=list)
    """Without a scenario, why there is none."""


def convert(traces: Sequence[Trace], turn: int | None, redactor: Redactor) -> list[Conversion]:
    """`turn` counts user turns from 1, or back from -1.

    None is the last turn that a reviewer did not approve of, or else the last of all.
    """
    threads: dict[tuple[str, str], list[Trace]] = {}
    for trace in traces:
        key = ("thread", thread_id) if (thread_id := trace.thread_id) else ("trace", trace.id)
        threads.setdefault(key, []).append(trace)
    return [
        _convert(sorted(thread, key=lambda trace: trace.started_at), turn, redactor)
        for thread in threads.values()
    ]


def _convert(thread: list[Trace], number: int | None, redactor: Redactor) -> Conversion:
    last = thread[-1]
    more = f" and {len(thread) - 1} before it in its thread" * (len(thread) > 1)
    made = Conversion(redactor.text(escape_surrogates(f"trace {last.id}{more}, in {last.source}")))
    turns: list[Turn] = []
    for trace in thread:
        read = read_turns(trace.root)
        if any(turn.user for turn in read):
            for played in [turn for turn in read if turn.started_at or turn is read[-1]]:
                played.reviews = trace.reviews
            turns = joined(turns, read)
            made.notes += map(redactor.text, dict.fromkeys(unread_tool_spans(trace.root, read)))
        elif len(thread) > 1:
            made.notes.append(f"trace {trace.id} is left out: {what_is_lacking(trace.root)}")
        else:
            made.notes.append(what_is_lacking(trace.root))
    spoken = [at for at, turn in enumerate(turns) if turn.user]
    made.turns = len(spoken)
    if not spoken:
        return made
    if number is None:
        faulted = [n for n, at in enumerate(spoken, 1) if _objections(turns[at])]
        number = max(faulted, default=-1)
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


def _scenario(before: list[Turn], turn: Turn, trace_id: str, redactor: Redactor) -> dict[str, Any]:
    words = redactor.text(turn.words)
    scenario = {
        "id": id_from(words, trace_id) or "trace",
        "tags": [TAG],
        "now": turn.started_at > 0
        and datetime.fromtimestamp(turn.started_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "resume_seed": list(_seed(before, redactor)),
        "user": {"script": [words]},
        "reviews": [_review(review, redactor) for review in turn.reviews],
        "evals": _evals(turn, redactor),
        "mock_answers": _answers(before, turn, redactor),
    }
    return {key: value for key, value in scenario.items() if value}


def _seed(turns: Sequence[Turn], redactor: Redactor) -> Iterator[Message]:
    """Providers refuse a call that has no result or no id, so neither is written."""
    numbers = itertools.count(1)
    for turn in turns:
        if turn.user:
            yield {"role": "user", "content": redactor.copy(turn.user["content"])}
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


def _function(call: Call, redactor: Redactor) -> dict[str, str]:
    return {"name": call.tool, "arguments": to_text(redactor.copy(call.args or {}))}


def _objections(turn: Turn) -> list[Review]:
    return [review for review in turn.reviews if not approves(review)]


def _review(review: Review, redactor: Redactor) -> dict[str, Any]:
    fields = {name: getattr(review, name) for name in ("name", "score", "label", "comment")}
    return {name: redactor.copy(value) for name, value in fields.items() if value not in (None, "")}


def _evals(turn: Turn, redactor: Redactor) -> list[dict[str, Any]]:
    """They ask for what the recording did, unless a reviewer may have marked that as wrong."""
    objections = _objections(turn)
    if comments := dict.fromkeys(review.comment for review in objections if review.comment):
        return [{"name": "heeds the review", "judge": _HEEDS + redactor.text("\n".join(comments))}]
    tools = {} if objections else dict.fromkeys(call.tool for call in turn.calls)
    evals = [{"name": f"called {tool}", "tool_called": tool} for tool in tools]
    if turn.reply or not evals:
        evals.append({"name": "replied", "reply_matches": r"\S"})
    return evals


def _answers(before: list[Turn], turn: Turn, redactor: Redactor) -> list[dict[str, Any]]:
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


def _answer(call: Call, redactor: Redactor) -> dict[str, Any]:
    answer: dict[str, Any] = {"tool": call.tool}
    # No call would match a redacted value.
    redacted = redactor.copy(call.args or {}).items()
    if args := {name: value for name, value in redacted if REDACTED not in name + to_text(value)}:
        answer["args"] = args
    result = redactor.copy(call.result)
    return answer | ({"error": to_text(result or "error")} if call.failed else {"result": result})


def _caveats(turn: Turn, scenario: dict[str, Any]) -> Iterator[str]:
    if objections := _objections(turn):
        if any(review.comment for review in objections):
            yield "a review does not approve of it, so a judge checks that the comment is heeded"
        else:
            yield "a review does not approve of it, so no eval asks for its calls. Add your own"
    calls = turn.calls + turn.inner_calls
    if unread := dict.fromkeys(call.tool for call in calls if call.has_unread_args):
        yield f"the arguments of {', '.join(unread)} cannot be read, so its answer fits any call"
    if silent := dict.fromkeys(call.tool for call in turn.calls if not call.answered):
        yield f"it has no result for a call of {', '.join(silent)}. Give that tool a mock"
    if turn.user and not isinstance(turn.user["content"], str):
        yield "the user sent an image or a file, which is left out. Add it under files:"
    if CUT.search(to_text(scenario)):
        yield "the platform holds a long value only in part, and so does the scenario"
