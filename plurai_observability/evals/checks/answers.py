"""Checks of how the agent answered: its texts, its structured output, or an exception."""

import re
from typing import Any

from plurai_observability.evals.checks.failure import Failure, failure_of
from plurai_observability.evals.checks.unmatchable import field_flaws, require_matchable
from plurai_observability.evals.checks.world import fields_read
from plurai_observability.evals.evidence import Evidence, all_said
from plurai_observability.evals.spec import Eval
from plurai_observability.records.events import TurnEvent
from plurai_observability.util.json import parsed
from plurai_observability.util.matchers import (
    MISSING,
    difference,
    field_differences,
    folded,
    has_pattern,
)
from plurai_observability.util.wording import brief

_OUTPUT_KEYS = ("structured_output", "structured_response")
_EXCERPT_CHARACTERS = 160
_LEAD_CHARACTERS = 40


def reply_contains(spec: Eval, evidence: Evidence) -> Failure | None:
    wanted, texts = spec["reply_contains"], texts_read(spec, evidence)
    if any(folded(wanted) in folded(text) for text in texts):
        return None
    return _not_said(f"containing {brief(wanted)}", {"$contains": wanted}, spec, texts)


def reply_matches(spec: Eval, evidence: Evidence) -> Failure | None:
    pattern, texts = spec["reply_matches"], texts_read(spec, evidence)
    if any(has_pattern(pattern, text) for text in texts):
        return None
    return _not_said(f"matching /{pattern}/", {"$matches": pattern}, spec, texts)


def reply_not_contains(spec: Eval, evidence: Evidence) -> Failure | None:
    unwanted = spec["reply_not_contains"]
    found = []
    for turn in _turns(spec, evidence):
        for text in all_said(turn):
            if (position := folded(text).find(folded(unwanted))) < 0:
                continue
            is_early = position <= _EXCERPT_CHARACTERS / 2
            excerpt = (
                text if is_early else f"…{' '.join(text.split())[position - _LEAD_CHARACTERS :]}"
            )
            comment = (
                f"expected no reply containing {brief(unwanted)}, "
                f"got {brief(excerpt, _EXCERPT_CHARACTERS)} in turn {turn.index}"
            )
            expected = {"$not": {"$contains": unwanted}}
            found.append(Failure(comment, [difference(f"turn {turn.index}", expected, text)]))
    return failure_of(found)


def output(spec: Eval, evidence: Evidence) -> Failure | None:
    expected = spec["output"]
    turn = evidence.turn(spec.get("turn", -1))
    if (actual := _structured_output(turn)) is None:
        said = f", only the text {brief(turn.reply)}" if turn.reply else ""
        return Failure(
            f"expected the output {brief(expected)}, got no structured output{said}",
            [difference("output", expected, MISSING)],
        )
    failure = failure_of(field_differences(expected, actual))
    # The output's names and types are the agent's own work, so a wrong one is its failure. Only a
    # pass, or a flaw that the check has whatever the output, is held against the check.
    if failure is None or any(field_flaws(expected, [], "output")):
        require_matchable(expected, [actual], "output")
    return failure


def raises(spec: Eval, evidence: Evidence) -> Failure | None:
    wanted, raised = re.split(r"[.:]", spec["raises"])[-1], evidence.exception
    if raised is None:
        comment = f"expected the agent to raise {wanted}, got no exception"
        return Failure(comment, [difference("raises", wanted, MISSING)])
    if wanted in (raised.error_type, *raised.error_bases):
        return None
    comment = f"expected the agent to raise {wanted}, got {raised.message}"
    return Failure(comment, [difference("raises", wanted, raised.error_type)])


def texts_read(spec: Eval, evidence: Evidence) -> list[str]:
    return [text for turn in _turns(spec, evidence) for text in all_said(turn)]


def read_by_output(spec: Eval, evidence: Evidence) -> Any:
    turn = evidence.turn(spec.get("turn", -1))
    actual = _structured_output(turn)
    return fields_read(actual, spec["output"]) if isinstance(actual, dict) else [actual, turn.reply]


def _structured_output(turn: TurnEvent) -> Any:
    if turn.inputs is not None or turn.output is not None:
        return turn.output
    for key in _OUTPUT_KEYS:
        if turn.agent_state.get(key) is not None:
            return turn.agent_state[key]
    text = turn.reply.strip()
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json").strip()
    data = parsed(text)
    return None if isinstance(data, str) else data


def _turns(spec: Eval, evidence: Evidence) -> list[TurnEvent]:
    return [evidence.turn(spec["turn"])] if "turn" in spec else evidence.turns


def _not_said(wanted: str, expected: Any, spec: Eval, texts: list[str]) -> Failure:
    texts = [text for text in texts if text]
    actual = brief(texts[-1], _EXCERPT_CHARACTERS) if texts else "no reply"
    if len(texts) > 1:
        actual = f"{len(texts)} others, the last {actual}"
    where = f" in turn {spec['turn']}" if "turn" in spec else ""
    return Failure(
        f"expected a reply {wanted}{where}, got {actual}",
        [difference("replies", expected, texts)],
    )
