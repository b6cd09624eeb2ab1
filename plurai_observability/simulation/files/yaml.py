"""Parses YAML into nodes that keep each value's line, and its text as it was typed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from plurai_observability.evals.mistakes import Steps
from plurai_observability.simulation.files import limits
from plurai_observability.simulation.files.json_files import HALF_CHARACTER
from plurai_observability.simulation.files.mistakes import FileMistake
from plurai_observability.util.wording import brief

_STRING_TAG = "tag:yaml.org,2002:str"
_GLUED_COMMENT = re.compile(r"[ \t]*(#[^\s#][^\n]*)")
_COMPLETE = re.compile(r"true|false|null|-?[\d.]+", re.IGNORECASE)
_CURLY_QUOTED = re.compile("[\u201c\u2018][^\u201c]*[\u201d\u2019]")
_NO_BREAK_LAYOUT = re.compile(r"^[ -]*+(?:[\w.]+:)?\xa0", re.MULTILINE)
_THOUSANDS = re.compile(r"(?<=\d),\d{3}(?!\d)")


@dataclass(slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    line: int
    unquoted: bool = False
    in_brackets: bool = False
    doubt: str = ""
    """Why YAML may have read this value otherwise than the writer meant."""
    # With every alias written out:
    values: int = 1
    characters: int = 0
    depth: int = 0

    def line_of(self, steps: Steps) -> int:
        """The line of the value at `steps`, or of the nearest one that holds it."""
        node = self
        for step in steps:
            children: Any = node.value
            try:
                child = children[step]
            except (KeyError, IndexError, TypeError):
                break
            if not isinstance(child, Node):
                break
            node = child
        return node.line


def parse_yaml(text: str) -> Node:
    # Text pasted from a web page brings these, and YAML would read them as letters.
    if space := _NO_BREAK_LAYOUT.search(text):
        raise FileMistake(
            "holds a no-break space (U+00A0) where YAML needs a plain one. Retype the space.",
            text.count("\n", 0, space.start()) + 1,
        )
    try:
        return _Composer(text).document()
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        begun = error.context_mark
        context = f" ({error.context} from line {begun.line + 1})" if begun else ""
        raise FileMistake(
            f"not valid YAML: {error.problem}{context}. Indent with spaces, not tabs, and put "
            "quotes around text that holds ': ' or starts with a symbol.",
            mark.line + 1 if mark else None,
        ) from None
    except ReaderError as error:
        raise FileMistake(
            f"holds the control character U+{error.character:04X}. Remove it.",
            text.count("\n", 0, error.position) + 1,
        ) from None
    except (ValueError, OverflowError, AssertionError) as error:
        # What the parser raises for an escape past the last character, or an unknown %YAML.
        raise FileMistake(f"not valid YAML: {error}. Check its \\U escapes and % lines.") from None


class _Composer:
    def __init__(self, text: str) -> None:
        self._text = text
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, Node] = {}
        self._aliased_values = self._aliased_characters = 0

    def document(self) -> Node:
        found = None
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                node = self._node(event, 0, in_brackets=False)
                if node.value == "":
                    continue
                if found:
                    raise FileMistake("a second document starts here. Remove the '---'.", node.line)
                found = node
        return found or Node("", 1, unquoted=True)

    def _node(self, event: Any, depth: int, in_brackets: bool) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            node = self._alias(event.anchor, line)
        elif event.tag and event.tag != _STRING_TAG:
            raise FileMistake(f"YAML reads {event.tag} as a tag. Put the text in quotes.", line)
        elif isinstance(event, events.ScalarEvent):
            node = self._scalar(event, line, in_brackets)
        elif depth >= limits.NESTING:
            raise FileMistake(limits.TOO_DEEP, line)
        else:
            read = self._map if isinstance(event, events.MappingStartEvent) else self._list
            node = _holding(read(depth + 1, bool(event.flow_style)), line)
        if depth + node.depth > limits.NESTING:
            raise FileMistake(limits.TOO_DEEP, line)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, name: str, line: int) -> Node:
        if name not in self._anchors:
            raise FileMistake(
                f"YAML reads *{name} as an alias, and no finished &{name} comes before it. "
                "If it is text, put it in quotes.",
                line,
            )
        node = self._anchors[name]
        self._aliased_values += node.values
        self._aliased_characters += node.characters
        if (
            self._aliased_values > limits.ALIASED_VALUES
            or self._aliased_characters > limits.ALIASED_CHARACTERS
        ):
            raise FileMistake(
                f"aliases stand for more than {limits.ALIASED_VALUES:,} values or "
                f"{limits.ALIASED_CHARACTERS:,} characters. Put what scenarios share in the "
                "set's own world and evals.",
                line,
            )
        return node

    def _scalar(self, event: Any, line: int, in_brackets: bool) -> Node:
        try:
            # JSON, which is also YAML, writes an emoji as two escapes.
            text = event.value.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            raise FileMistake(HALF_CHARACTER, line) from None
        node = Node(text, line, unquoted=not event.style and not event.tag, characters=len(text))
        node.in_brackets = in_brackets
        if not node.unquoted:
            return node
        end = event.end_mark.index
        if _CURLY_QUOTED.fullmatch(text):
            node.doubt = "YAML keeps curly quotes as part of the text. Use straight quotes."
        elif comment := _GLUED_COMMENT.match(self._text, end):
            node.doubt = "" if _COMPLETE.fullmatch(text) else _dropped(comment[1])
        elif in_brackets and (group := _THOUSANDS.match(self._text, end)):
            # [100,200] is two numbers, but [1,000] and [pay 1,250] were hardly meant as two.
            is_number = text.lstrip("-").replace(".", "").isdigit()
            if group[0].startswith(",0") or not is_number:
                node.doubt = (
                    f"inside brackets, YAML splits {brief(text + group[0])} at the comma. "
                    "Put the whole text in quotes."
                )
        return node

    def _items(self, depth: int, in_brackets: bool) -> Iterator[tuple[Any, Node]]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event, self._node(event, depth, in_brackets)

    def _list(self, depth: int, in_brackets: bool) -> list[Node]:
        return [node for _, node in self._items(depth, in_brackets)]

    def _map(self, depth: int, in_brackets: bool) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        items = self._items(depth, in_brackets)
        for (key_event, key), (event, node) in zip(items, items, strict=True):
            if not isinstance(key.value, str):
                raise FileMistake(
                    "a key must be text. If these brackets are text, put it in quotes.", key.line
                )
            if node.value == "" and node.unquoted and isinstance(event, events.ScalarEvent):
                between = self._text[key_event.end_mark.index : event.end_mark.index]
                if comment := _GLUED_COMMENT.match(between.partition(":")[2]):
                    node.doubt = _dropped(comment[1])
                if in_brackets and ":" not in between:
                    raise FileMistake(
                        f"{brief(key.value)} has no value. Inside braces a comma ends the text "
                        "before it: put text that holds a comma or braces in quotes.",
                        key.line,
                    )
            if key.value == "<<" and key.unquoted:
                merged = _merged(node, key.line) | merged
            elif key.value in own:
                raise FileMistake(
                    f"duplicate key {brief(key.value)}, also on line {own[key.value].line}. "
                    "Keep one of them.",
                    key.line,
                )
            else:
                if not isinstance(event, events.AliasEvent):
                    node.line = key.line
                own[key.value] = node
        return merged | own


def _dropped(comment: str) -> str:
    return (
        f"YAML drops {brief(comment, 40)} as a comment. Put the whole text in quotes, or a space "
        "after the # if it is a comment."
    )


def _merged(node: Node, line: int) -> dict[str, Node]:
    merged: dict[str, Node] = {}
    for source in node.value if isinstance(node.value, list) else [node]:
        if not isinstance(source.value, dict):
            raise FileMistake("'<<' merges maps. Give it the alias of one, such as *base.", line)
        merged = source.value | merged
    return merged


def _holding(value: list[Node] | dict[str, Node], line: int) -> Node:
    children = list(value.values()) if isinstance(value, dict) else value
    keys = sum(map(len, value)) if isinstance(value, dict) else 0
    return Node(
        value,
        line,
        values=1 + sum(child.values for child in children),
        characters=keys + sum(child.characters for child in children),
        depth=1 + max((child.depth for child in children), default=0),
    )
