"""Tells whether two plays left the same world, apart from times and new ids."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from plurai_observability.mocks.world import TYPE, World
from plurai_observability.records.redaction import REDACTED
from plurai_observability.records.scenarios import Changes

Place = tuple[str, ...]
"""An entity's type, a field, and the keys within that field. All of a list's items share one."""

# A date, a time of day, or a count of seconds or less since 1970.
TIME = re.compile(r"\d\d[-/]\d\d[-/]\d\d|\d:\d\d|(?<!\d)[12]\d{9}")


def varying_places(stored: Changes, first: Changes, second: Changes, start: World) -> set[Place]:
    """Where two replays of the same calls differ, and where the run has another time than they.

    Any other difference from the run comes from an edit to a mock, and must not be ignored.
    """
    places = {place for place, _ in _differing(first, second, start)}
    since_the_run: dict[Place, list[str]] = {}
    for place, text in _differing(stored, first, start):
        since_the_run.setdefault(place, []).append(text)
    for place, texts in since_the_run.items():
        if all(map(TIME.search, texts)) or any(REDACTED in text for text in texts):
            places.add(place)
    return places


def outline(changes: Changes, start: World, varying: set[Place]) -> list[str]:
    """Equal for two worlds that differ only in `varying` and in the ids of their new entities."""
    rows = []
    for key, kind, fields in _rows(changes, start):
        kept = fields and {n: _masked(value, (kind, n), varying) for n, value in fields.items()}
        rows.append(json.dumps([key if key in start else None, kept], sort_keys=True))
    return sorted(rows)


def _rows(changes: Changes, start: World) -> Iterator[tuple[str, str, dict[str, Any] | None]]:
    for key, fields in changes.items():
        before = start.get_entity(key)
        if fields and not before:
            fields = {name: None if value == key else value for name, value in fields.items()}
        yield key, (before or fields or {}).get(TYPE, ""), fields


def _masked(value: Any, place: Place, varying: set[Place]) -> Any:
    if isinstance(value, list):
        return [_masked(each, (*place, "*"), varying) for each in value]
    if not isinstance(value, dict):
        return None if place in varying else value
    if place in varying:
        return len(value)
    return {key: _masked(each, (*place, key), varying) for key, each in value.items()}


def _differing(left: Changes, right: Changes, start: World) -> Counter[tuple[Place, str]]:
    ours, theirs = (
        Counter(
            found
            for _, kind, fields in _rows(changes, start)
            for name, value in (fields or {}).items()
            for found in _values(value, (kind, name))
        )
        for changes in (left, right)
    )
    return (ours - theirs) + (theirs - ours)


def _values(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
    """A map's own value is its keys, which may be random ids."""
    if isinstance(value, list):
        for each in value:
            yield from _values(each, (*place, "*"))
    elif isinstance(value, dict):
        yield place, json.dumps(sorted(value))
        for key, each in value.items():
            yield from _values(each, (*place, key))
    else:
        yield place, json.dumps(value)
