"""Compares an expected value, which may hold matchers such as `{$gt: 10}`, with an actual one.

Evals use it for what they expect, and injected faults for the arguments that they wait for.
Comparing raises `PatternTimeout` when a `$matches` pattern is too slow.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeGuard

from plurai_observability.util.patterns import compile_pattern

MISSING: Any = object()
"""Stands for a field, an item or an entity that is not there."""
ORDERINGS = {"$gt": (1,), "$gte": (0, 1), "$lt": (-1,), "$lte": (-1, 0)}
"""For each operator, the signs of `actual - operand` that satisfy it."""
OPERATORS = (*ORDERINGS, "$in", "$not", "$contains", "$matches", "$any_order", "$has")

Difference = dict[str, Any]
"""`path`, `expected` and `actual`. A side that has no value is left out."""

# Sums of money drift by far less than this, and no test means a difference so small.
_NOISE = 1e-9
_RELATIVE_NOISE = 1e-14
_INDEX = re.compile(r"\[(-?[0-9]+)\]")
_NUMBER_AS_TEXT = re.compile(r"-?[0-9]{1,100}(\.[0-9]+)?")
_PLAIN_FORMS = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u2032", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u2033", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u00a0\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))), " ")
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff", "")
    | {"\u2026": "..."}
)


def plain_text(text: str) -> str:
    """With the quotes, spaces and hyphens of a keyboard, and one spelling of each accent."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_PLAIN_FORMS)


def folded(text: str) -> str:
    """As `plain_text`, without case, and with one space for each run of white space."""
    # The dots keep a space at either end, by which a check may mean a whole word.
    return " ".join(f".{plain_text(text.casefold())}.".split())[1:-1]


def has_pattern(pattern: str, text: str) -> bool:
    """Whether it is found in the text as written, or in the text's plain form."""
    compiled = compile_pattern(pattern)
    if compiled.search(text) is not None:
        return True
    plain = plain_text(text)
    return plain != text and compiled.search(plain) is not None


def is_matcher(value: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(value, dict) and bool(value) and all(key in OPERATORS for key in value)


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def dotted(name: str) -> str:
    """A difference's path has `items[0].sku`, which may be copied in place of `items.0.sku`."""
    return _INDEX.sub(r".\1", name).removeprefix(".") if "[" in name else name


def value_at(holder: Any, name: str) -> Any:
    """The field of that very name, or else the value at that dotted path, or MISSING."""
    steps = steps_to(holder, name)
    if steps is None:
        return MISSING
    for step in steps:
        holder = holder[step]
    return holder


def steps_to(holder: Any, name: str) -> list[Any] | None:
    """The keys and indexes that `name` stands for in `holder`. None if they lead nowhere."""
    if isinstance(holder, dict) and name in holder:
        return [name]
    first, dot, rest = dotted(name).partition(".")
    if isinstance(holder, list):
        digits = first.removeprefix("-")
        if not (digits.isdecimal() and len(digits) < 10):
            return None
        if not -len(holder) <= (index := int(first)) < len(holder):
            return None
        later = steps_to(holder[index], rest) if dot else []
        return None if later is None else [index, *later]
    while dot and isinstance(holder, dict):
        if first in holder and (later := steps_to(holder[first], rest)) is not None:
            return [first, *later]
        following, dot, rest = rest.partition(".")
        first = f"{first}.{following}"
    return None


def difference(path: str, expected: Any, actual: Any) -> Difference:
    sides = {"path": path, "expected": expected, "actual": actual}
    return {name: value for name, value in sides.items() if value is not MISSING}


def matches(expected: Any, actual: Any) -> bool:
    return next(differences(expected, actual), None) is None


def has_fields(expected: Mapping[str, Any], actual: Any) -> bool:
    return next(field_differences(expected, actual), None) is None


def field_differences(
    expected: Mapping[str, Any], actual: Any, path: str = ""
) -> Iterator[Difference]:
    """Compares only the fields that `expected` lists. A field that is absent counts as null."""
    if is_matcher(expected):
        if not _satisfies(expected, actual, by_field=True):
            yield difference(path, expected, actual)
        return
    for name, wanted in expected.items():
        found = value_at(actual, name)
        if wanted is not None or found is not MISSING:
            yield from differences(wanted, found, join_path(path, name))


def differences(expected: Any, actual: Any, path: str = "") -> Iterator[Difference]:
    """Compares whole values, and narrows each difference to the smallest part that has it."""
    if is_matcher(expected):
        # Data can have such keys too, as a database's query does.
        if expected == actual or _satisfies(expected, actual):
            return
        if list(expected) == ["$has"] and isinstance(actual, dict):
            yield from field_differences(expected["$has"], actual, path)
        else:
            yield difference(path, expected, actual)
    elif isinstance(expected, dict) and isinstance(actual, dict):
        for key in {**expected, **actual}:
            wanted, found = expected.get(key, MISSING), actual.get(key, MISSING)
            yield from differences(wanted, found, join_path(path, key))
    elif isinstance(expected, list) and isinstance(actual, list):
        yield from _list_differences(expected, actual, path)
    elif not _is_same(expected, actual):
        yield difference(path, expected, actual)


def join_path(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _list_differences(expected: list[Any], actual: list[Any], path: str) -> Iterator[Difference]:
    wanted, found = len(expected), len(actual)
    if wanted != found:
        # Without the end that they share, one added item is not reported as a change of all.
        while wanted and found and matches(expected[wanted - 1], actual[found - 1]):
            wanted, found = wanted - 1, found - 1
    for index in range(max(wanted, found)):
        left = expected[index] if index < wanted else MISSING
        right = actual[index] if index < found else MISSING
        if left is MISSING or right is MISSING:
            yield difference(f"{path}[{index}]", left, right)
        else:
            yield from differences(left, right, f"{path}[{index}]")


def _is_same(expected: Any, actual: Any) -> bool:
    if is_number(expected) and is_number(actual):
        return _sign(actual, expected) == 0
    return type(expected) is type(actual) and bool(expected == actual)


def _sign(actual: Any, operand: Any) -> int | None:
    """Of `actual - operand`, for two numbers or two texts. None for any other pair."""
    if is_number(actual) and is_number(operand):
        if _differs_by_noise(actual, operand):
            return 0
    elif not (isinstance(actual, str) and isinstance(operand, str)):
        return None
    elif _NUMBER_AS_TEXT.fullmatch(actual) and _NUMBER_AS_TEXT.fullmatch(operand):
        # Money is often kept as text, and by its characters "400" would be less than "50".
        actual, operand = (float(text) if "." in text else int(text) for text in (actual, operand))
    return int(actual > operand) - int(actual < operand)


def _differs_by_noise(actual: float, operand: float) -> bool:
    if isinstance(actual, int) and isinstance(operand, int):
        return False
    try:
        # An expected value that is itself tiny is meant precisely.
        noise = min(_NOISE, abs(operand) / 1e6) if operand else _NOISE
        return math.isclose(actual, operand, rel_tol=_RELATIVE_NOISE, abs_tol=noise)
    except OverflowError:
        return False


def _satisfies(matcher: Mapping[str, Any], actual: Any, by_field: bool = False) -> bool:
    """With `by_field`, a map under `$not` or `$in` lists only some fields, as its holder would."""
    actual = None if actual is MISSING else actual

    def fits(expected: Any) -> bool:
        if by_field and isinstance(expected, dict):
            return has_fields(expected, actual)
        return matches(expected, actual)

    def holds(operator: str, operand: Any) -> bool:
        match operator, operand, actual:
            case "$not", _, _:
                return not fits(operand)
            case "$in", list(), _:
                return any(map(fits, operand))
            case "$contains", str(), str():
                return folded(operand) in folded(actual)
            case "$contains", _, list():
                return any(matches(operand, item) for item in actual)
            case "$matches", str(), str():
                return has_pattern(operand, actual)
            case "$any_order", list(), list():
                return _can_be_paired(operand, actual)
            case "$has", dict(), dict():
                return has_fields(operand, actual)
        return _sign(actual, operand) in ORDERINGS.get(operator, ())

    return all(holds(operator, operand) for operator, operand in matcher.items())


def _can_be_paired(expected: Sequence[Any], actual: Sequence[Any]) -> bool:
    """Whether each expected item can have an actual one to itself.

    A matcher may fit several items, so an item that is taken is freed where its owner can move.
    """
    if len(expected) != len(actual):
        return False
    fitting = [[i for i, item in enumerate(actual) if matches(each, item)] for each in expected]
    owner_of: dict[int, int] = {}
    item_of: dict[int, int] = {}
    for first in range(len(expected)):
        wanted_by: dict[int, int] = {}
        seekers, free = [first], None
        while seekers and free is None:
            seeker = seekers.pop()
            for item in fitting[seeker]:
                if item not in wanted_by:
                    wanted_by[item] = seeker
                    if item not in owner_of:
                        free = item
                        break
                    seekers.append(owner_of[item])
        if free is None:
            return False
        while free is not None:
            seeker = owner_of[free] = wanted_by[free]
            given_up = item_of.get(seeker)
            item_of[seeker] = free
            free = given_up
    return True
