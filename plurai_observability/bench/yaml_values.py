"""Turns YAML nodes into JSON data. The file's format says where an unquoted word is text."""

import math
import re
from collections.abc import Mapping
from types import NoneType
from typing import Any, Literal, get_origin

from plurai_observability.bench import hints
from plurai_observability.bench.formats import ROW
from plurai_observability.bench.mistakes import Place, Steps, brief
from plurai_observability.bench.yaml_nodes import Node
from plurai_observability.world.config import EntityType
from plurai_observability.world.state import TYPE

_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {word: word[0] in "tT" for word in ("true", "True", "TRUE", "false", "False", "FALSE")}
# JSON's numbers, and `.5`. Anything else, such as 007, +4930123 or 1_000, stays text.
_INTEGER = re.compile(r"-?(0|[1-9][0-9]*)")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_UNCLEAR = re.compile(r"[1-9][0-9]*[eE][0-9]+|[-+]?\.(inf|Inf|INF|nan|NaN|NAN)")
# Python refuses to convert much longer integers.
_MAX_DIGITS = 4000
_FLAGS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
_KINDS = {
    **dict.fromkeys(("str", "string"), "text"),
    **dict.fromkeys(("bool", "boolean"), "flag"),
    **dict.fromkeys(("int", "integer", "float", "number"), "number"),
}
_FORMS = {"flag": "true or false", "number": "plain digits, such as 7 or 1240.50"}


class YamlValues:
    def __init__(self, place: Place, entity_types: Mapping[str, EntityType]) -> None:
        self._place = place
        self._entity_types = entity_types

    def data(self, node: Node, hint: Any, steps: Steps = ()) -> Any:
        if isinstance(node.value, str):
            return self._unquoted(node, node.value, hint, steps) if node.unquoted else node.value
        if isinstance(node.value, list):
            item_hint = hints.inside(hint, 0)
            return [self.data(item, item_hint, (*steps, i)) for i, item in enumerate(node.value)]
        keys = hints.keys_of(hint)
        kinds = self._declared_kinds(node.value) if hints.marked(hint, ROW) else {}
        mapping = {}
        for key, child in node.value.items():
            kind = kinds.get(key)
            child_hint = str | None if kind == "text" else hints.inside(hint, key)
            value = self.data(child, child_hint, (*steps, key))
            if kind in _FORMS and child.unquoted and value is not None:
                value = self._as_declared(child, value, kind, (*steps, key))
            allowed = hints.options(child_hint) if value is None else [Any]
            if Any in allowed or NoneType in allowed:
                mapping[key] = value
            elif not keys:
                mapping[key] = {} if hints.keys_of(child_hint) else None
            # Left out otherwise: a key with nothing after it takes its default.
        return mapping

    def _declared_kinds(self, row: dict[str, Node]) -> dict[str, str | None]:
        """By field. A partial row could be of any type, so all that have the field must agree."""
        named = row[TYPE].value if TYPE in row else None
        kinds: dict[str, str | None] = {TYPE: "text"}
        for name, entity_type in self._entity_types.items():
            if named in (None, name):
                for field, declared in entity_type.fields.items():
                    kind = _KINDS.get(declared)
                    kinds[field] = kind if kinds.get(field, kind) == kind else None
        return kinds

    def _as_declared(self, node: Node, value: Any, kind: str, steps: Steps) -> Any:
        """Left as text, `paid: no` would be true to a handler, and `1,240.50` no amount."""
        if kind == "flag" and (word := str(node.value).lower()) in _FLAGS:
            return _FLAGS[word]
        if kind == "flag" or type(value) not in (int, float):
            self._place.report(
                steps,
                f"is declared as a {kind}, and {brief(node.value, 40)} is not one. Write "
                f"{_FORMS[kind]}, or put it in quotes to keep it as text.",
                node.line,
            )
        return value

    def _unquoted(self, node: Node, text: str, hint: Any, steps: Steps) -> Any:
        allowed = hints.options(hint)
        if node.doubt and (str in allowed or Any in allowed):
            self._place.report(steps, node.doubt, node.line)
        is_text = str in allowed or any(get_origin(option) is Literal for option in allowed)
        if text in _NULLS:
            # `world: null` means no world, where a script line `null` is a word.
            is_word = text and str in allowed and NoneType not in allowed and steps != ("world",)
            return text if is_word else None
        if is_text:
            return text
        if text in _BOOLEANS:
            return _BOOLEANS[text]
        if not (_DECIMAL.fullmatch(text) or _UNCLEAR.fullmatch(text)):
            return text
        if _INTEGER.fullmatch(text) and len(text) <= _MAX_DIGITS:
            return int(text)
        if _UNCLEAR.fullmatch(text) or not math.isfinite(float(text)):
            self._place.report(
                steps,
                f"{brief(text, 40)} could be text or a number. Put it in quotes, or write a "
                "finite number in plain digits.",
                node.line,
            )
            return 0
        return float(text)
