"""Puts this run's dates and ids in a recorded answer, in place of the recorded run's.

A stream cuts a text into tokens, so the pieces of each field are searched as one text.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

_EVENT_LINE = re.compile(r"^(data: ?|)(\{.*\})(?=\r?$)", re.MULTILINE)
_STREAMED_FIELDS = frozenset(
    {"content", "text", "delta", "response", "refusal", "arguments", "partial_json", "input"}
    | {"thinking", "reasoning", "reasoning_content"}
)
_ARGUMENTS = frozenset({"arguments", "args", "input"})

Path = tuple[Any, ...]


def with_new_texts(body: str, changed: Mapping[str, str]) -> str:
    """`body` is a JSON answer, server-sent events or JSON lines."""
    try:
        whole = json.loads(body)
    except ValueError:
        events = {line.start(): _event(line[2]) for line in _EVENT_LINE.finditer(body)}
        _replace(list(events.values()), changed)

        def rewritten(line: re.Match[str]) -> str:
            event = events[line.start()]
            return line[0] if event is None else line[1] + json.dumps(event)

        return _EVENT_LINE.sub(rewritten, body)
    _replace(whole if isinstance(whole, list) else [whole], changed)
    return json.dumps(whole) + "\n"


def _event(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None


def _replace(events: list[Any], changed: Mapping[str, str]) -> None:
    fields: dict[Path, list[tuple[Any, Any]]] = {}
    for number, event in enumerate(events):
        for path, holder, key in _leaves(event, ()):
            value = holder[key]
            if isinstance(value, str):
                field = path if key in _STREAMED_FIELDS else (number, *path)
                fields.setdefault(field, []).append((holder, key))
            elif type(value) is int and _ARGUMENTS.intersection(path):
                new = changed.get(str(value), "")
                holder[key] = int(new) if new.isdecimal() else value
    anyone = re.compile("|".join(map(re.escape, sorted(changed, key=len, reverse=True))))
    for places in fields.values():
        pieces = [holder[key] for holder, key in places]
        characters = list(text := "".join(pieces))
        for found in anyone.finditer(text):
            # The new text goes whole into the piece in which the old one began.
            characters[found.start() : found.end()] = [changed[found[0]], *[""] * len(found[0][1:])]
        start = 0
        for (holder, key), piece in zip(places, pieces, strict=True):
            holder[key] = "".join(characters[start : start + len(piece)])
            start += len(piece)


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    """Each plain value's path, holder and key. An index tells interleaved tool calls apart."""
    if isinstance(value, dict):
        path = (*path, str(value.get("index", value.get("output_index"))))
    elif not isinstance(value, list):
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, dict | list):
            yield from _leaves(inner, (*path, key))
        else:
            yield (*path, key), value, key
