"""Makes one scenario from a template for each row of its `cases`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from plurai_observability.evals.mistakes import Steps
from plurai_observability.evals.spec import EXPECTED, ROW
from plurai_observability.mocks.world import TYPE
from plurai_observability.simulation.files import hints, limits
from plurai_observability.simulation.files.field_types import (
    FORMS,
    SAME_TYPE_OPERATORS,
    FieldKind,
    FieldTypes,
    converted,
    number_in,
)
from plurai_observability.simulation.files.formats import Scenario
from plurai_observability.simulation.files.mistakes import FileLocation, FileMistake
from plurai_observability.simulation.files.read import beside
from plurai_observability.simulation.files.tables import column_key, read_table
from plurai_observability.util.json import to_text
from plurai_observability.util.matchers import ORDERINGS
from plurai_observability.util.wording import brief, suggest

_PLACEHOLDER = re.compile(r"\{\{([^{}|\"]+)(?:\|\s*(\w+)\s*)?\}\}")
_CONVERSIONS = ("number", "flag")
_PATTERN_KEYS = ("reply_matches", "$matches")

Case = Mapping[str, Any]
"""A row's cells, by `column_key`. Inline, a cell may also be a list or a map."""


def cases_file(template: Mapping[str, Any], location: FileLocation) -> Path | None:
    cases = template["cases"]
    return beside(location.file, cases) if isinstance(cases, str) else None


def expand(
    template: Mapping[str, Any], location: FileLocation, types: FieldTypes
) -> Iterator[dict[str, Any]]:
    """The scenarios, not yet checked against their format. Mistakes go to `location`."""
    body = {key: value for key, value in template.items() if key != "cases"}
    columns = list(dict.fromkeys(_columns_in(body)))
    for number, case in enumerate(_cases(template, columns, location), 1):
        own_id = to_text(case.get("id", "")).strip() or str(number)
        mistakes = len(location.found)
        at = replace(location, scenario=f"{location.scenario}, case {own_id[:80]}")
        scenario = _Filler(case, at, types).filled(body, _Slot(Scenario))
        if isinstance(scenario.get("id"), str | int):
            scenario["id"] = f"{scenario['id']}-{own_id}"
        if len(location.found) == mistakes:
            yield scenario


def _cases(template: Mapping[str, Any], columns: list[str], location: FileLocation) -> list[Case]:
    cases: list[Case] = []
    given = template["cases"]
    if path := cases_file(template, location):
        try:
            cases += read_table(path, columns)
        except FileMistake as mistake:
            line = f", line {mistake.line}" if mistake.line else ""
            location.report(("cases",), f"{path}{line}: {mistake}")
            return []
    elif isinstance(given, list) and all(isinstance(row, dict) for row in given):
        cases += [{column_key(name): _cell(v) for name, v in row.items()} for row in given]
    else:
        location.report(
            ("cases",), "must be a list of maps, or the path of a CSV, TSV or xlsx file."
        )
        return []
    if not 0 < len(cases) <= limits.CASES:
        location.report(("cases",), f"has {len(cases):,} rows. Give it 1 to {limits.CASES:,}.")
        return []
    for index, case in enumerate(cases):
        if missing := [name for name in columns if name not in case]:
            remedy = suggest(missing[0], case)
            location.report(("cases", index), f"has no {missing[0]!r} to fill in. {remedy}")
            return []
    return cases


def _cell(value: Any) -> Any:
    return value if isinstance(value, dict | list) else "" if value is None else to_text(value)


def _columns_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from (column_key(found[1]) for found in _PLACEHOLDER.finditer(value))
    elif isinstance(value, dict | list):
        for part in value.items() if isinstance(value, dict) else [value]:
            for inner in part:
                yield from _columns_in(inner)


@dataclass(frozen=True)
class _Slot:
    """A place in the template, and what its format says of the value there."""

    hint: Any
    steps: Steps = ()
    kind: FieldKind | None = None
    is_expected: bool = False


class _Filler:
    """Fills in one case. A cell's text is never searched for placeholders of its own."""

    def __init__(self, case: Case, location: FileLocation, types: FieldTypes) -> None:
        self._case = case
        self._location = location
        self._types = types

    def filled(self, value: Any, slot: _Slot) -> Any:
        if isinstance(value, dict):
            return self._map(value, slot)
        if isinstance(value, list):
            hint = hints.inside(slot.hint, 0)
            return [
                self.filled(item, replace(slot, hint=hint, steps=(*slot.steps, index)))
                for index, item in enumerate(value)
            ]
        if not isinstance(value, str) or "{{" not in value:
            return value
        for found in _PLACEHOLDER.finditer(value):
            if found[2] not in (None, *_CONVERSIONS):
                remedy = suggest(found[2], _CONVERSIONS)
                self._location.report(slot.steps, f"{found[2]!r} is no type of cell. {remedy}")
                return value
        if whole := _PLACEHOLDER.fullmatch(value):
            return self._whole(self._case[column_key(whole[1])], whole[2], slot)
        return self._text(value, as_pattern=slot.steps[-1] in _PATTERN_KEYS)

    def _map(self, mapping: dict[str, Any], slot: _Slot) -> dict[str, Any]:
        is_row = hints.marked(slot.hint, ROW)
        named = mapping.get(TYPE)
        kinds = self._types.of_row(named and self._text(str(named))) if is_row else {}
        result = {}
        for written, value in mapping.items():
            key, steps = self._text(written), (*slot.steps, written)
            if key in result:
                self._location.report(steps, f"two keys are both {key!r} in this case. Change one.")
            hint = hints.inside_map(slot.hint, key, mapping)
            kind = slot.kind if key in SAME_TYPE_OPERATORS else kinds.get(key)
            is_expected = slot.is_expected or hints.marked(hint, EXPECTED)
            result[key] = self.filled(value, _Slot(hint, steps, kind, is_expected))
        return result

    def _text(self, text: str, as_pattern: bool = False) -> str:
        def cell(found: re.Match[str]) -> str:
            typed = to_text(self._case[column_key(found[1])])
            return re.escape(typed) if as_pattern else typed

        return _PLACEHOLDER.sub(cell, text)

    def _whole(self, cell: Any, asked: Any, slot: _Slot) -> Any:
        """A value that is one placeholder can become a number or a flag."""
        if not isinstance(cell, str):
            return cell
        if kind := asked or slot.kind or _kind_of(slot.hint, cell):
            try:
                return converted(cell, kind)
            except ValueError:
                message = f"needs a {kind}, and the cell is {brief(cell, 40)}. Write {FORMS[kind]}."
                self._location.report(slot.steps, message)
        elif slot.is_expected and slot.steps[-1] not in ("$contains", "$matches"):
            readings = _readings(cell)
            is_bound = slot.steps[-1] in ORDERINGS
            return readings[-1] if is_bound or len(readings) == 1 else {"$in": readings}
        return cell


def _readings(cell: str) -> list[Any]:
    """A cell cannot say whether 40 is text or a number, and a sheet hides the space around it."""
    bare = cell.strip()
    meant = {"true": True, "false": False}.get(bare.lower(), number_in(bare))
    return [*dict.fromkeys((cell, bare)), *([] if meant is None else [meant])]


def _kind_of(hint: Any, cell: str) -> FieldKind | None:
    """For a key of the format itself, such as `times` or `optional`."""
    allowed = hints.options(hint)
    if bool in allowed:
        return "flag"
    is_numeric = int in allowed or float in allowed
    return "number" if is_numeric and number_in(cell.strip()) is not None else None
