"""The mistakes that show in an eval's expected values before any trial is played."""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from plurai_observability.evals.checks.unmatchable import value_flaws
from plurai_observability.util.json import to_json
from plurai_observability.util.matchers import OPERATORS, ORDERINGS, is_matcher, is_number, matches
from plurai_observability.util.patterns import compile_pattern
from plurai_observability.util.wording import brief, suggest

Steps = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""
Mistakes = Iterator[tuple[Steps, str]]

_OPERANDS: dict[str, tuple[type, str]] = {
    "$in": (list, "a list"),
    "$any_order": (list, "a list"),
    "$has": (dict, "a map"),
    "$matches": (str, "a regular expression in quotes"),
}
# Dates such as 31/01/2026, and amounts such as 1,240.50, whose characters are in no useful order.
_UNORDERED = re.compile(
    r"\d\d?[/. -](\d\d?|[^\W\d]{3,9})[/. -]\d{4}|[^\W\d]{3,9} \d\d?, \d{4}"
    r"|-?\d[\d.]*([,\s]\d+)+(\.\d+)?"
)


def pattern_mistakes(pattern: str, steps: Steps) -> Mistakes:
    try:
        compile_pattern(pattern)
    except re.error as error:
        yield steps, f"not a regular expression: {error}. Put \\ before a symbol that means itself."
    if "\b" in pattern:
        yield steps, "in double quotes, \\b is a backspace. Write \\\\b."


def matcher_mistakes(expected: Any, steps: Steps) -> Mistakes:
    """In every matcher that `expected` holds, at any depth."""
    if isinstance(expected, list):
        for index, item in enumerate(expected):
            yield from matcher_mistakes(item, (*steps, index))
    elif isinstance(expected, dict):
        has_operator = any(key in OPERATORS for key in expected)
        for key, operand in expected.items():
            if key in OPERATORS:
                yield from _operand_mistakes(key, operand, (*steps, key))
            elif key.startswith("$") and (has_operator or _is_near_an_operator(key)):
                yield (*steps, key), f"is no matcher. {suggest(key, OPERATORS)}"
            elif has_operator:
                yield (*steps, key), "stands beside a matcher. Put fields under $has."
            yield from matcher_mistakes(operand, (*steps, key))
        if is_matcher(expected) and _is_empty_range(expected):
            yield steps, "no value is within both of these bounds. Swap or change them."


def times_mistakes(times: Any) -> Mistakes:
    if not isinstance(times, dict):
        return
    if not is_matcher(times):
        yield ("times",), f"must be a number or a matcher, such as {{$lte: 2}}, not {brief(times)}."
    elif mistakes := list(matcher_mistakes(times, ("times",))):
        yield from mistakes
    elif flaw := next(value_flaws(times, [0], "times"), None):
        yield ("times",), flaw
    else:
        # The answer can change only at a number that the matcher names.
        named = map(int, re.findall(r"\d+", to_json(times)))
        counts = {0, *(count for number in named for count in (number, number + 1))}
        if len(answers := {matches(times, count) for count in counts}) == 1:
            which = "every" if True in answers else "no"
            yield ("times",), f"{which} number of times fits this, so it checks nothing. Change it."


def _operand_mistakes(operator: str, operand: Any, steps: Steps) -> Mistakes:
    kind, wanted = _OPERANDS.get(operator, (object, ""))
    if operator in ORDERINGS and not (is_number(operand) or isinstance(operand, str)):
        yield steps, f"must be a number, or text such as a date, not {brief(operand)}."
    elif operator in ORDERINGS and isinstance(operand, str) and _UNORDERED.fullmatch(operand):
        yield (
            steps,
            f"{brief(operand)} would be compared character by character. Write a date as "
            "2026-01-31, and a number as 1240.50.",
        )
    elif not isinstance(operand, kind):
        yield steps, f"must be {wanted}, not {brief(operand)}."
    elif (operator, operand) in (("$in", []), ("$contains", "")):
        yield steps, "is empty, so it tells nothing apart. Fill it in."
    elif operator == "$matches":
        yield from pattern_mistakes(str(operand), steps)


def _is_near_an_operator(key: str) -> bool:
    """Other keys that start with $ are data, as in a JSON Schema or a database's query."""
    return bool(difflib.get_close_matches(key.lower(), OPERATORS, cutoff=0.8))


def _is_empty_range(matcher: Mapping[str, Any]) -> bool:
    low, high = matcher.get("$gt", matcher.get("$gte")), matcher.get("$lt", matcher.get("$lte"))
    if not (is_number(low) and is_number(high)):
        return False
    return low > high or (low == high and ("$gt" in matcher or "$lt" in matcher))
