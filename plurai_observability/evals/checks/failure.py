"""What a failed check found, as a short comment and as data that is never cut short."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from json import dumps
from typing import Any

from plurai_observability.util.matchers import Difference, matches, plain_text
from plurai_observability.util.wording import brief, shortened

_SHOWN = 3
_VALUE_CHARACTERS = 100
_AGREED_CHARACTERS = 20


@dataclass
class Failure:
    comment: str
    differences: list[Difference] = field(default_factory=list)


def failure_of(found: Iterable[Difference | Failure]) -> Failure | None:
    """Joins the findings into one. A plain difference gets the usual wording."""
    parts = [f if isinstance(f, Failure) else Failure(described(f), [f]) for f in found]
    if not parts:
        return None
    every = [difference for part in parts for difference in part.differences]
    return Failure(joined([part.comment for part in parts]), every)


def described(difference: Difference) -> str:
    path = difference["path"]
    nothing = "no such item" if path.endswith("]") else "no such field"
    if "expected" not in difference:
        expected, actual = nothing, brief(difference["actual"])
    elif "actual" not in difference:
        expected, actual = brief(difference["expected"]), nothing
    else:
        expected, actual = _told_apart(difference["expected"], difference["actual"])
    return f"{path}{': ' if path else ''}expected {expected}, got {actual}"


def joined(findings: Sequence[str]) -> str:
    more = f"; and {len(findings) - _SHOWN:,} more" if len(findings) > _SHOWN else ""
    return "; ".join(findings[:_SHOWN]) + more


def count_fits(count: int, times: Any) -> bool:
    """`times` is a number or a matcher. None asks for at least one."""
    return count > 0 if times is None else matches(times, count)


def wanted_count(times: Any, noun: str) -> str:
    if times is None:
        return f"a {noun}"
    return f"{brief(times)} {noun}{'' if times == 1 else 's'}"


def _told_apart(expected: Any, actual: Any) -> tuple[str, str]:
    """Two values, written so that they never look the same."""
    if not (isinstance(expected, str) and isinstance(actual, str)):
        return brief(expected), brief(actual)
    agreed = sum(takewhile(bool, map(str.__eq__, expected, actual)))
    if agreed > 3 * _AGREED_CHARACTERS:
        expected, actual = (
            f"…{text[agreed - _AGREED_CHARACTERS :]}" for text in (expected, actual)
        )
    escape = plain_text(expected) == plain_text(actual)
    left, right = (dumps(text, ensure_ascii=escape) for text in (expected, actual))
    return shortened(left, _VALUE_CHARACTERS), shortened(right, _VALUE_CHARACTERS)
