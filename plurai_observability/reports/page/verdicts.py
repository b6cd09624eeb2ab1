"""A verdict for the page: its differences, each as a path, the expected value and the actual."""

import json
import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Any, NamedTuple

from plurai_observability.records.trials import Verdict
from plurai_observability.reports.timeline import LONGEST_VALUE, labelled, shown

Difference = tuple[str, str | None, str | None]
"""None stands for no value at all."""

# The comments of these checks mostly repeat their differences, so they are folded.
_COMPARES_VALUES = ("world", "world_changes", "output")
_CONTEXT = 200
_NEXT_PART = re.compile(r"; (?=[^\s\"]+: expected |and [\d,]+ more$)")
_PART = re.compile(r"(?:([^\s\"]+): )?expected (.*)[,;] got (.*)", re.DOTALL)
_MORE = re.compile(r"and ([\d,]+) more")


class ReadComment(NamedTuple):
    differences: list[Difference]
    unstored: str = ""
    """How many more differences the comment counts, and does not hold."""


def packed_verdict(verdict: Verdict, spec: Mapping[str, Any] | None) -> dict[str, Any]:
    check = {key: value for key, value in (spec or {}).items() if key != "name"}
    comment, unstored = shown(verdict.comment), ""
    details = labelled({"The eval": check})
    differences = list(map(_difference, verdict.differences))
    if differences and check.keys() & _COMPARES_VALUES:
        comment, details = "", details + labelled({"Its comment": comment})
    elif not differences and (read := read_comment(comment)):
        comment, (differences, unstored) = "", read
    return {
        "name": shown(verdict.name),
        "passed": verdict.passed,
        "score": None if verdict.score in (None, 0, 1) else f"score {verdict.score:g}",
        "comment": comment,
        "differences": differences,
        "unstored": unstored,
        "details": details,
    }


def read_comment(comment: str) -> ReadComment | None:
    """Runs of the first release stored their differences only as a comment in this form.

    It only decides the layout. A comment that cannot be split with certainty is shown whole.
    """
    differences: list[Difference] = []
    for part in _NEXT_PART.split(comment):
        if (match := _PART.fullmatch(part)) and part.count(" got ") == 1:
            differences.append((match[1] or "", match[2], match[3]))
        elif differences and differences[-1][0] and (more := _MORE.fullmatch(part)):
            return ReadComment(differences, more[1])
        else:
            return None
    return ReadComment(differences)


def _difference(found: Mapping[str, Any]) -> Difference:
    sides = [
        json.dumps(found[side], ensure_ascii=False) if side in found else None
        for side in ("expected", "actual")
    ]
    both = [text for text in sides if text is not None]
    if len(both) == 2 and max(map(len, both)) > LONGEST_VALUE:
        # Values are cut at their end, which must not take the difference with it.
        equal = sum(takewhile(bool, map(str.__eq__, *both))) - _CONTEXT
        if equal > 0:
            sides = [f"[cut: {equal:,} equal characters] …{text[equal:]}" for text in both]
    expected, actual = (text and shown(text) for text in sides)
    return shown(found.get("path", "")), expected, actual
