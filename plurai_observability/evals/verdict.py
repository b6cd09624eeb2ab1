"""The one reading of what a user's function answers, for Python evals and Verifiers alike.

An episode's child imports this module, so it needs no third-party library.
"""

import math
import traceback
from pathlib import Path
from typing import Any, SupportsFloat

from plurai_observability.records.trials import Verdict
from plurai_observability.util.json import describe, escape_surrogates, to_jsonable

_COMMENT_CHARACTERS = 1000


class Undecided(Exception):
    """An eval can say neither pass nor fail. The message says why."""


def undecided(name: str, reason: object) -> Verdict:
    return Verdict(name=name, passed=None, score=None, comment=str(reason))


def to_verdict(name: str, answer: object, threshold: float = 1.0) -> Verdict:
    """Reads True, False, a grade from 0 to 1 or a `Verdict`. Anything else is undecided.

    Python would call a list of violations true, and an empty one false, so truth is not used.
    """
    if isinstance(answer, Verdict):
        return _own_verdict(name, answer, threshold)
    if (score := _grade(answer)) is None:
        return undecided(
            name,
            f"returned {describe(answer):.100}. Return True, False or a number from 0 to 1.",
        )
    if answer is False:
        return Verdict(name=name, passed=False, score=0.0, comment="returned False")
    passed = score >= threshold or math.isclose(score, threshold)
    comment = "" if passed else f"scored {score:g}, below the threshold of {threshold:g}"
    return Verdict(name=name, passed=passed, score=score, comment=comment)


def failed_assertion(name: str, error: AssertionError) -> Verdict:
    """A failed `assert` is a failure, with its message or else its line."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    line = f"failed at {Path(frame.filename).name}, line {frame.lineno}: {frame.line}"
    comment = escape_surrogates(str(error))[:_COMMENT_CHARACTERS] or line
    return Verdict(name=name, passed=False, score=0.0, comment=comment)


def _own_verdict(name: str, given: Verdict, threshold: float) -> Verdict:
    """Nothing checks a dataclass's fields, so they may hold anything."""
    passed, score = _grade(given.passed), _grade(given.score)
    if (given.passed is not None and passed not in (0, 1)) or (
        given.score is not None and score is None
    ):
        return undecided(
            name,
            f"returned {describe(given):.200}. Its passed must be True, False or None, and its "
            "score a number from 0 to 1.",
        )
    if passed is not None:
        verdict = Verdict(name=name, passed=bool(passed), score=passed if score is None else score)
    elif score is not None:
        verdict = to_verdict(name, score, threshold)
    else:
        verdict = undecided(name, "returned a Verdict that decides nothing.")
    verdict.comment = escape_surrogates(str(given.comment or "")) or verdict.comment
    if isinstance(found := to_jsonable(given.differences), list):
        verdict.differences = [each for each in found if isinstance(each, dict) and "path" in each]
    return verdict


def _grade(value: Any) -> float | None:
    # An array of one item converts to a float too, and is as little a verdict as a list is.
    if not isinstance(value, SupportsFloat) or getattr(value, "ndim", 0) != 0:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number <= 1 else None
