"""Turns YAML's nodes into JSON data, by the format of the file.

The format says where an unquoted word is text, so that `no` or `010` is not misread. Where a word
could be meant in two ways that would give different verdicts, it is refused.
"""

import re
from collections.abc import Mapping
from itertools import pairwise
from types import NoneType
from typing import Any, Literal, get_origin

from plurai_observability.evals.mistakes import Steps
from plurai_observability.evals.spec import HANDED_OVER, ROW
from plurai_observability.mocks.world import TYPE
from plurai_observability.records.config import EntityType
from plurai_observability.simulation.files import hints
from plurai_observability.simulation.files.field_types import (
    DECIMAL,
    FORMS,
    INTEGER,
    SAME_TYPE_OPERATORS,
    UNCLEAR_NUMBER,
    FieldKind,
    FieldTypes,
    converted,
    number_in,
)
from plurai_observability.simulation.files.formats import SCRIPT
from plurai_observability.simulation.files.mistakes import FileLocation
from plurai_observability.simulation.files.yaml import Node
from plurai_observability.util.wording import brief

_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {word: word[0] in "tT" for word in ("true", "True", "TRUE", "false", "False", "FALSE")}
# Older YAML reads these as false. As text they would be true to the code that gets them.
_FALSE_WORDS = ("no", "off")
_SENTENCE_ENDS = tuple(".!?\u2026\u3002\uff01\uff1f")
_PRONOUN_I = re.compile(r"I\b")


class YamlValues:
    def __init__(self, location: FileLocation, entity_types: Mapping[str, EntityType]) -> None:
        self._location = location
        self._types = FieldTypes(entity_types)

    def data(
        self,
        node: Node,
        hint: Any,
        steps: Steps = (),
        kind: FieldKind | None = None,
        is_handed_over: bool = False,
    ) -> Any:
        """`kind` is the type that the config declares for the field that holds this node."""
        is_handed_over = is_handed_over or hints.marked(hint, HANDED_OVER)
        if isinstance(node.value, dict):
            return self._map(node.value, hint, steps, kind, is_handed_over)
        if isinstance(node.value, list):
            if hints.marked(hint, SCRIPT):
                self._check_commas(node.value, steps)
            item_hint, kind = hints.inside(hint, 0), kind if steps[-1:] == ("$in",) else None
            return [
                self.data(item, item_hint, (*steps, index), kind, is_handed_over)
                for index, item in enumerate(node.value)
            ]
        if not node.unquoted:
            return node.value
        value = self._unquoted(node, node.value, str | None if kind == "text" else hint, steps)
        if kind in ("flag", "number") and value is not None:
            return self._as_declared(node, kind, steps)
        is_untyped = is_handed_over and not kind and Any in hints.options(hint)
        if is_untyped and node.value.lower() in _FALSE_WORDS:
            self._location.report(
                steps,
                f"a bare {node.value} could be false or a word, and as a word it counts as true. "
                f'Write false, or "{node.value}" in quotes.',
                node.line,
            )
        return value

    def _map(
        self,
        nodes: dict[str, Node],
        hint: Any,
        steps: Steps,
        kind: FieldKind | None,
        is_handed_over: bool,
    ) -> dict[str, Any]:
        keys = hints.keys_of(hint)
        kinds: dict[str, FieldKind | None] = dict.fromkeys(SAME_TYPE_OPERATORS, kind)
        if hints.marked(hint, ROW):
            kinds |= self._types.of_row(nodes[TYPE].value if TYPE in nodes else None)
            kinds[TYPE] = "text"
        mapping = {}
        for key, child in nodes.items():
            child_hint = hints.inside_map(hint, key, nodes)
            value = self.data(child, child_hint, (*steps, key), kinds.get(key), is_handed_over)
            allowed = hints.options(child_hint) if value is None else [Any]
            if Any in allowed or NoneType in allowed:
                mapping[key] = value
            elif not keys:
                mapping[key] = {} if hints.keys_of(child_hint) else None
            elif key == "cases":
                # Left out, it would have a template played with its placeholders in it.
                mapping[key] = []
            # Left out otherwise: a key with nothing after it takes its default.
        return mapping

    def _as_declared(self, node: Node, kind: FieldKind, steps: Steps) -> Any:
        try:
            return converted(node.value, kind)
        except ValueError:
            self._location.report(
                steps,
                f"is declared as a {kind}, and {brief(node.value, 40)} is not one. Write "
                f"{FORMS[kind]}, or put it in quotes to keep it as text.",
                node.line,
            )
            return node.value

    def _unquoted(self, node: Node, text: str, hint: Any, steps: Steps) -> Any:
        allowed = hints.options(hint)
        if node.doubt and (str in allowed or Any in allowed):
            self._location.report(steps, node.doubt, node.line)
        is_text = str in allowed or any(get_origin(option) is Literal for option in allowed)
        if text in _NULLS:
            # `world: null` means no world, where a script line `null` is a word.
            is_word = text and str in allowed and NoneType not in allowed and steps != ("world",)
            return text if is_word else None
        if is_text and not (int in allowed and INTEGER.fullmatch(text)):
            return text
        if text in _BOOLEANS:
            return _BOOLEANS[text]
        if not (DECIMAL.fullmatch(text) or UNCLEAR_NUMBER.fullmatch(text)):
            return text
        if (number := number_in(text)) is None:
            self._location.report(
                steps,
                f"{brief(text, 40)} could be text or a number. Put it in quotes, or write a "
                "finite number in plain digits.",
                node.line,
            )
            return 0
        return number

    def _check_commas(self, turns: list[Node], steps: Steps) -> None:
        for index, (left, right) in enumerate(pairwise(turns)):
            is_bare = all(n.unquoted and n.in_brackets and not n.doubt for n in (left, right))
            if is_bare and left.line == right.line and _is_one_sentence(left.value, right.value):
                self._location.report(
                    (*steps, index),
                    f"inside brackets, YAML splits {brief(f'{left.value}, {right.value}')} at the "
                    "comma into two turns. Put each turn in quotes.",
                    left.line,
                )
                return


def _is_one_sentence(left: Any, right: Any) -> bool:
    """True of `Hello, how are you?`, and not of `Hi, Refund it.` or `first, second`."""
    if left.endswith(_SENTENCE_ENDS):
        return False
    if right[:1].isupper() and not _PRONOUN_I.match(right):
        return False
    are_single_words = left.isalnum() and right.isalnum()
    return bool(left[:1].isupper() or not are_single_words)
