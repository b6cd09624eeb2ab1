"""Gathers the mistakes in a bench's files, so that one message can list several."""

import difflib
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from plurai_observability.records.errors import UsageError

MAX_REPORTED = 15
Steps = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""


class FileMistake(Exception):
    """A mistake past which a file cannot be read."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@dataclass(slots=True)
class Place:
    """A part of a file, and the list that its mistakes go to."""

    found: list[str]
    file: Path
    line_of: Callable[[Steps], int | None] = lambda steps: None
    steps: Steps = ()
    scenario: str = ""
    """How messages name the scenario that `steps` leads to."""

    def report(self, steps: Steps, message: str, line: int | None = None) -> None:
        if len(self.found) > MAX_REPORTED:
            return
        line = line or self.line_of(self.steps + steps)
        where = [str(self.file), f"line {line}" if line else "", self.scenario, _field(steps)]
        self.found.append(f"{', '.join(filter(None, where))}: {message}")


def refuse(found: Sequence[str]) -> None:
    """Raises if anything was found."""
    if len(found) == 1:
        raise UsageError(found[0])
    if found:
        lines = [f"- {mistake}" for mistake in found[:MAX_REPORTED]]
        if len(found) > MAX_REPORTED:
            lines.append(f"These are the first {MAX_REPORTED}; there are more.")
        raise UsageError("\n".join(["The bench has mistakes:", *lines]))


def suggest(word: str, known: Collection[str]) -> str:
    """A remedy for a name that is not one of `known`."""
    if close := difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.7):
        return f"Did you mean {close[0]!r}?"
    return f"Use one of: {listed(known, 20)}." if known else "There are none."


def listed(names: Iterable[str], limit: int = 8) -> str:
    every = list(names)
    more = f" and {len(every) - limit:,} more" if len(every) > limit else ""
    return ", ".join(every[:limit]) + more


def brief(value: object, limit: int = 100) -> str:
    """JSON data, short enough for a message."""
    return _shortened(json.dumps(value, ensure_ascii=False), limit)


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def _field(steps: Steps) -> str:
    parts = (f"[{step}]" if isinstance(step, int) else f".{_shortened(step, 60)}" for step in steps)
    return "".join(parts).removeprefix(".")
