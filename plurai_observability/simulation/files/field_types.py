"""Makes an entity's values follow the field types that the config declares, in any file format.

Left as text, `paid: no` would be true to a handler, and `1,240.50` would be no amount.
"""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal

from plurai_observability.evals.mistakes import Steps
from plurai_observability.mocks.world import TYPE
from plurai_observability.records.config import EntityType
from plurai_observability.simulation.files.mistakes import FileLocation
from plurai_observability.util.matchers import ORDERINGS, is_matcher, is_number
from plurai_observability.util.wording import brief

FieldKind = Literal["text", "flag", "number"]
SAME_TYPE_OPERATORS = (*ORDERINGS, "$in", "$not")
"""The matchers whose operands have the type of the field itself."""
FORMS = {
    "text": "it in quotes",
    "flag": "true or false",
    "number": "plain digits, such as 7 or 1240.50",
}
# JSON's numbers, and `.5`. Anything else, such as 007, +4930123 or 1_000, stays text.
INTEGER = re.compile(r"-?(0|[1-9][0-9]*)")
DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
UNCLEAR_NUMBER = re.compile(r"[1-9][0-9]*[eE][0-9]+|[-+]?\.(inf|Inf|INF|nan|NaN|NAN)")
FLAGS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
# Python refuses to convert much longer integers.
_MAX_DIGITS = 4000
_KINDS: dict[str, FieldKind] = {
    "str": "text",
    "string": "text",
    "bool": "flag",
    "boolean": "flag",
    "int": "number",
    "integer": "number",
    "float": "number",
    "number": "number",
}


def number_in(text: str) -> int | float | None:
    """None unless the text is a finite number that cannot be taken for an id."""
    if INTEGER.fullmatch(text):
        return int(text) if len(text) <= _MAX_DIGITS else None
    if DECIMAL.fullmatch(text) and not UNCLEAR_NUMBER.fullmatch(text):
        return float(text) if math.isfinite(float(text)) else None
    return None


def converted(value: Any, kind: FieldKind) -> Any:
    """A JSON value as that kind. Raises ValueError if it is none. Empty text is null."""
    if kind == "text":
        if isinstance(value, float):
            # Its spelling is lost: 1.10 has become 1.1.
            raise ValueError
        return str(value).lower() if isinstance(value, int) else value
    if value is None or isinstance(value, dict | list) or (kind == "number" and is_number(value)):
        return value
    if not (text := str(value).strip().lower()):
        return None
    found = FLAGS.get(text) if kind == "flag" else number_in(text)
    if found is None:
        raise ValueError
    return found


class FieldTypes:
    def __init__(self, entity_types: Mapping[str, EntityType]) -> None:
        self._by_type: dict[str | None, dict[str, FieldKind | None]] = {None: {}}
        for name, entity_type in entity_types.items():
            own = {field: _KINDS.get(written) for field, written in entity_type.fields.items()}
            self._by_type[name] = own
            shared = self._by_type[None]
            for field, kind in own.items():
                shared[field] = kind if shared.get(field, kind) == kind else None
        self._declares_any = any(any(kinds.values()) for kinds in self._by_type.values())

    def of_row(self, entity_type: object) -> Mapping[str, FieldKind | None]:
        """By field. A row that names no type could be of any, so all with the field must agree."""
        return self._by_type.get(entity_type if isinstance(entity_type, str) else None, {})

    def convert_rows(self, rows: Any, location: FileLocation, steps: Steps) -> None:
        """Converts JSON rows in place. Anything of the wrong shape is left for the schema."""
        if self._declares_any and isinstance(rows, dict):
            for entity_id, row in rows.items():
                if isinstance(row, dict):
                    self._convert_row(row, row.get(TYPE), location, (*steps, entity_id))

    def convert_evals(self, evals: Any, location: FileLocation, steps: Steps) -> None:
        for index, spec in enumerate(evals if isinstance(evals, list) else ()):
            if not (self._declares_any and isinstance(spec, dict)):
                continue
            for key in ("world", "world_changes"):
                self.convert_rows(spec.get(key), location, (*steps, index, key))
            if isinstance(where := spec.get("where"), dict):
                self._convert_row(where, spec.get("rows"), location, (*steps, index, "where"))

    def _convert_row(
        self, row: dict[str, Any], entity_type: object, location: FileLocation, steps: Steps
    ) -> None:
        for field, kind in self.of_row(entity_type).items():
            if kind and field in row:
                try:
                    row[field] = _converted_operands(row[field], kind)
                except ValueError:
                    location.report(
                        (*steps, field),
                        f"is declared as {'' if kind == 'text' else 'a '}{kind}, and "
                        f"{brief(row[field], 40)} is not. Write {FORMS[kind]}, or declare the "
                        "field as any.",
                    )


def _converted_operands(value: Any, kind: FieldKind) -> Any:
    if not is_matcher(value):
        return converted(value, kind)
    matcher = dict(value)
    for operator, operand in value.items():
        if operator == "$in" and isinstance(operand, list):
            matcher[operator] = [_converted_operands(option, kind) for option in operand]
        elif operator in SAME_TYPE_OPERATORS:
            matcher[operator] = _converted_operands(operand, kind)
    return matcher
