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
        text_fields = self._text_fields(node.value) if hints.marked(hint, ROW) else ()
        mapping = {}
        for key, child in node.value.items():
            child_hint = str | None if key in text_fields else hints.inside(hint, key)
            value = self.data(child, child_hint, (*steps, key))
            allowed = hints.options(child_hint) if value is None else [Any]
            if Any in allowed or NoneType in allowed:
                mapping[key] = value
            elif not keys:
                mapping[key] = {} if hints.keys_of(child_hint) else None
            # Left out otherwise: a key with nothing after it takes its default.
        return mapping

    def _text_fields(self, row: dict[str, Node]) -> set[str]:
        """The fields that the config declares as text. A partial row could be of any type."""
        named = row[TYPE].value if TYPE in row else None
        text, other = {TYPE}, set[str]()
        for name, entity_type in self._entity_types.items():
            if named in (None, name):
                for field, kind in entity_type.fields.items():
                    (text if kind in ("str", "string") else other).add(field)
        return text - other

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
