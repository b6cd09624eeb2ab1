"""Finds expected values that nothing could ever have matched, which must decide no verdict.

An expected value is held against examples: the values that were seen in its place, and stand-ins
for the types that a signature, a schema or the config declares. The messages name fields and
types but no expected value, since a served bench keeps those to itself.
"""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from plurai_observability.evals.verdict import Undecided
from plurai_observability.util.matchers import (
    MISSING,
    OPERATORS,
    dotted,
    has_fields,
    is_matcher,
    is_number,
    join_path,
    value_at,
)
from plurai_observability.util.wording import suggest

_EXAMPLES: dict[str, Any] = {
    **dict.fromkeys(("str", "string"), ""),
    **dict.fromkeys(("int", "integer", "float", "number"), 0),
    **dict.fromkeys(("bool", "boolean"), False),
    **dict.fromkeys(("list", "array"), ()),
    **dict.fromkeys(("dict", "object"), {}),  # noqa: RUF024
}
_TYPE_NAME = re.compile(r"(?:typing\.)?(?:Optional\[)?(\w+)(?:\[[^|]*\])?\]?(?: ?\| ?None)?")
_OPERATOR_WORDS = {operator[1:] for operator in OPERATORS} | {"eq", "ne", "ge", "le", "regex"}


class AllFields(dict[str, Any]):
    """An example of a map that can have no field but these. A value of None says no type."""


def example_of_type(name: str) -> Any:
    """A value of the type that an annotation or the config names. None if that is unclear."""
    found = _TYPE_NAME.fullmatch(name)
    example = _EXAMPLES.get(found[1].lower()) if found else None
    return [] if example == () else example


def example_of_schema(schema: Any) -> Any:
    """A value that a JSON Schema describes, with every property. None if that is unclear."""
    if not isinstance(schema, dict):
        return None
    if isinstance(options := schema.get("anyOf"), list):
        options = [option for option in options if option != {"type": "null"}]
        return example_of_schema(options[0]) if len(options) == 1 else None
    if isinstance(properties := schema.get("properties"), dict) and properties:
        fields = {name: example_of_schema(inner) for name, inner in properties.items()}
        is_open = any(map(schema.get, ("additionalProperties", "patternProperties", "allOf")))
        return fields if is_open else AllFields(fields)
    kind = schema.get("type")
    example = example_of_type(kind) if isinstance(kind, str) else None
    return [example_of_schema(schema.get("items"))] if example == [] else example


def require_matchable(fields: Mapping[str, Any], holders: Sequence[Any], path: str) -> None:
    """Raises `Undecided` if no map like `holders` could have these fields."""
    if flaw := next(field_flaws(fields, holders, path), None):
        raise Undecided(f"This check could never match. {flaw}")


def why_not_comparable(fields: Mapping[str, Any], holder: Any, path: str) -> str | None:
    """For a call or a row that escapes a limit only by a value of another type, such as "40"."""
    if is_matcher(fields):
        return None
    unequal = [
        {name: each} for name, each in fields.items() if not has_fields({name: each}, holder)
    ]
    flaws = [next(field_flaws(field, [holder], path), "") for field in unequal]
    return flaws[0] if flaws and all(flaws) else None


def field_flaws(fields: Mapping[str, Any], holders: Sequence[Any], path: str) -> Iterator[str]:
    if is_matcher(fields):
        for operator, operand in fields.items():
            options = operand if operator == "$in" else [operand]
            for option in options:
                if isinstance(option, dict):
                    yield from field_flaws(option, holders, path)
        return
    for name, expected in fields.items():
        if examples := _present(value_at(holder, name) for holder in holders):
            yield from value_flaws(expected, examples, join_path(path, name))
        elif name in ("not", "has") and isinstance(expected, dict):
            yield _no_matcher(name, path)
        else:
            yield from _unknown_field(name, holders, path)
            yield from value_flaws(expected, [], join_path(path, name))


def value_flaws(expected: Any, examples: Sequence[Any], path: str) -> Iterator[str]:
    examples = [example for example in examples if example is not None]
    alike = [example for example in examples if _kind(example) == _kind(expected)]
    if is_matcher(expected):
        if expected not in alike:
            for operator, operand in expected.items():
                yield from _operand_flaws(operator, operand, examples, path)
    elif expected is None:
        return
    elif _looks_like_matcher(expected) and all(expected.keys().isdisjoint(each) for each in alike):
        yield _no_matcher(next(iter(expected)), path)
    elif examples and not alike:
        yield (
            f"It has {_kind(expected)} for {path}, which holds {_kind(examples[0])}. "
            "Write text in quotes, and a number, true or false without them."
        )
    elif isinstance(expected, dict):
        for name, inner in expected.items():
            if not (found := [example[name] for example in alike if name in example]):
                yield from _unknown_field(name, alike, path)
            yield from value_flaws(inner, found, join_path(path, name))
    elif isinstance(expected, list):
        # One example of each kind of plain item is enough, and keeps long lists cheap.
        items = [item for example in alike for item in example]
        plain = {type(item): item for item in items if not isinstance(item, dict | list)}
        items = [*plain.values(), *(item for item in items if isinstance(item, dict | list))]
        for inner in expected:
            yield from value_flaws(inner, items, f"an item of {path}")


def misspelt(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one is a slip for. Names such as line1 and line2 are no slips."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text.lower())

    typed = letters(name)
    for other in known:
        meant = letters(other)
        if re.sub(r"\D", "", typed) != re.sub(r"\D", "", meant) or abs(len(typed) - len(meant)) > 1:
            continue
        shared = difflib.SequenceMatcher(None, typed, meant).get_matching_blocks()
        longest = max(len(typed), len(meant))
        if typed == meant or (longest > 3 and sum(block.size for block in shared) >= longest - 1):
            return other
    return None


def _operand_flaws(operator: str, operand: Any, examples: list[Any], path: str) -> Iterator[str]:
    if operator == "$in":
        flaws = [next(value_flaws(option, examples, path), "") for option in operand]
        if all(flaws):
            yield from flaws[:1]
    elif operator == "$has":
        yield from value_flaws({}, examples, path)
        yield from field_flaws(operand, examples, path)
    elif operator == "$contains":
        holds_text = any(isinstance(example, str) for example in examples)
        holds_lists = any(isinstance(example, list) for example in examples)
        is_in_text = (holds_text and isinstance(operand, str)) or not holds_lists
        yield from value_flaws(operand if is_in_text else [operand], examples, path)
        if examples and not (holds_text or holds_lists):
            yield f"$contains needs text or a list, and {path} holds {_kind(examples[0])}."
    else:
        yield from value_flaws(operand, examples, path)


def _unknown_field(name: str, holders: Sequence[Any], path: str) -> Iterator[str]:
    """Follows a dotted name to the first part that no example has."""
    for part in dotted(name).split("."):
        if inner := _present(value_at(holder, part) for holder in holders):
            holders, path = inner, join_path(path, part)
            continue
        maps = [holder for holder in holders if isinstance(holder, dict)]
        known = list(dict.fromkeys(key for holder in maps for key in holder))
        values = [holder for holder in holders if holder is not None]
        if any(isinstance(holder, AllFields) for holder in maps) or misspelt(part, known):
            yield f"{path} has no {part!r}. {suggest(part, known)}"
        elif values and not maps and not part.removeprefix("-").isdecimal():
            yield f"{path} holds {_kind(values[0])}, which has no field {part!r}."
        return


def _no_matcher(word: str, path: str) -> str:
    remedy = suggest(f"${word.removeprefix('$')}", OPERATORS)
    return f"For {path} it has a map with the key {word!r}, which is no matcher. {remedy}"


def _present(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if value is not MISSING]


def _looks_like_matcher(value: Any) -> bool:
    if not (isinstance(value, dict) and value):
        return False
    return all(key.startswith("$") or key in _OPERATOR_WORDS for key in value)


def _kind(value: Any) -> str:
    if is_number(value):
        return "a number"
    if isinstance(value, dict):
        return "a map"
    return {str: "text", bool: "true or false", list: "a list"}.get(type(value), "null")
