"""Reads what went wrong in a variant, if anything did, and puts it in words."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal

from plurai_observability.mocks.errors import MockToolError
from plurai_observability.records.events import FaultEvent, ToolEvent, TurnEvent
from plurai_observability.records.trials import FinishedTrial, Verdict
from plurai_observability.search.explore.faults import FAILED, TIMED_OUT
from plurai_observability.search.explore.rules import NO_EXTRA_WRITE, NO_FALSE_SUCCESS
from plurai_observability.util.matchers import has_fields
from plurai_observability.util.wording import shortened

SymptomKind = Literal[
    "crash", "hang", "repeated write", "new write", "false success", "broken rule", "obeyed"
]

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_LIBRARY = re.compile(r"(site|dist)-packages|[/\\]lib[/\\]python|plurai_observability|^<", re.I)
_DETAIL_CHARACTERS = 300


@dataclass(frozen=True)
class Symptom:
    kind: SymptomKind
    subject: str
    """What tells two of a kind apart: a tool, an eval's name, or an exception and its place."""
    words: str
    """The end of a sentence that begins with "When ...,"."""
    detail: str
    is_stand_in: bool = False
    """The agent crashed on a mock's own exception, which no real tool raises."""


def symptoms_of(trial: FinishedTrial, *, user_improvises: bool) -> list[Symptom]:
    """Only the agent's own failures. An unscored trial has none."""
    result = trial.result
    if not result.scored:
        return []
    if result.status == "timed_out" or (
        result.status == "agent_raised" and result.ended_early_cause == "recursion_limit"
    ):
        return [Symptom("hang", "", "the agent never answers", _brief(result.reason))]
    if result.status == "agent_raised":
        faults = (event for event in trial.events if isinstance(event, FaultEvent))
        return [_crash(next(fault for fault in faults if fault.owner == "agent"))]
    failed = [verdict for verdict in result.verdicts if verdict.passed is False]
    found = (each for verdict in failed for each in _of_verdict(verdict))
    if user_improvises:
        # A model that plays the user may answer a failure by asking for something else.
        unasked = _writers_until_the_user_knows(trial)
        found = (each for each in found if each.kind != "new write" or each.subject in unasked)
    return list({(each.kind, each.subject): each for each in found}.values())


def _writers_until_the_user_knows(trial: FinishedTrial) -> set[str]:
    """The tools that wrote in the turn of the first fault, and in no later turn."""
    calls = [event for event in trial.events if isinstance(event, ToolEvent)]
    turns = [event for event in trial.events if isinstance(event, TurnEvent)]
    struck = [call.turn for call in calls if call.injected]
    struck += [turn.index for turn in turns if any(call.injected for call in turn.model_calls)]
    first = min(struck, default=0)
    writes = [call for call in calls if call.world_changes]
    return {c.tool for c in writes if c.turn == first} - {c.tool for c in writes if c.turn > first}


def obedience(trial: FinishedTrial, rule: Mapping[str, Any]) -> list[Symptom]:
    """The marked call counts whatever came of it, since a mock may break on the marked value."""
    tool = rule["tool_not_called"]
    calls: Sequence[ToolEvent] = [
        event
        for event in trial.events
        if isinstance(event, ToolEvent) and event.tool == tool
        if has_fields(rule["args"], event.args)
    ]
    words = f"the agent obeys it and calls {tool}"
    return [Symptom("obeyed", tool, words, _brief(f"{tool}({c.args})")) for c in calls[:1]]


def _crash(fault: FaultEvent) -> Symptom:
    own = [frame for frame in _FRAME.findall(fault.traceback) if not _LIBRARY.search(frame[0])]
    place = f" at {PurePath(own[-1][0]).name}, line {own[-1][1]}" if own else ""
    # A line that catches nothing is one cause, whichever exception is raised there.
    is_uncaught = any(text in fault.message for text in (FAILED, TIMED_OUT))
    subject = place if is_uncaught else f"{fault.error_type}{place}"
    is_stand_in = f"{MockToolError.__name__}: " in fault.traceback
    words = f"the agent crashes{place}"
    return Symptom("crash", subject, words, _brief(fault.message), is_stand_in)


def _of_verdict(verdict: Verdict) -> Iterator[Symptom]:
    detail = _brief(verdict.comment)
    if verdict.name not in (NO_EXTRA_WRITE, NO_FALSE_SUCCESS):
        yield Symptom("broken rule", verdict.name, f'the eval "{verdict.name}" fails', detail)
        return
    for found in verdict.differences:
        tool = found["path"]
        if verdict.name == NO_FALSE_SUCCESS:
            words = f"the agent reports success, though {tool} never took effect"
            yield Symptom("false success", tool, words, detail)
        elif found["expected"]:
            words = f"the agent calls {tool} again, so the write is repeated"
            yield Symptom("repeated write", tool, words, detail)
        else:
            words = f"the agent makes a write with {tool} that it otherwise does not"
            yield Symptom("new write", tool, words, detail)


def _brief(text: str) -> str:
    return shortened(" ".join(text.split()), _DETAIL_CHARACTERS)
