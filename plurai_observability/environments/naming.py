"""Gives each tool a name that every model provider accepts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from plurai_observability.records.trials import stable_id

_MAX_LENGTH = 64


def tool_names(actions: Sequence[tuple[str, str]]) -> list[str]:
    """One for each (App, action). Only a name that two Apps offer gets its App as a prefix."""
    offers = Counter(name for _, name in {(app, safe_name(action)) for app, action in actions})
    wanted = [
        f"{app}__{action}" if offers[safe_name(action)] > 1 else action for app, action in actions
    ]
    names: dict[int, str] = {}
    # A name that needs no change is never displaced by one that was changed into it.
    order = sorted(range(len(actions)), key=lambda i: safe_name(wanted[i]) != actions[i][1])
    for index in order:
        names[index] = unused_name(wanted[index], names.values())
    return [names[index] for index in range(len(actions))]


def unused_name(name: str, taken: Collection[str]) -> str:
    candidate, number = safe_name(name), 1
    while candidate in taken:
        number += 1
        candidate = safe_name(f"{name}_{number}")
    return candidate


def safe_name(name: str) -> str:
    """A letter, then letters, digits and underscores, 64 at most."""
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    safe = re.sub(r"[^A-Za-z0-9_]", "_", "".join(letters))
    if not safe[:1].isalpha():
        # Of a name in another script nothing is left to tell it from its neighbours.
        safe = f"tool_{safe.strip('_') or stable_id(name)[:8]}"
    if len(safe) > _MAX_LENGTH:
        safe = f"{safe[: _MAX_LENGTH - 9]}_{stable_id(name)[:8]}"
    return safe


def named_after_class(separator: str) -> Any:
    """A default for a `name` attribute: the words of the subclass's own name, in lower case."""
    return _ClassName(separator)


class _ClassName:
    def __init__(self, separator: str) -> None:
        self._separator = separator

    def __get__(self, instance: object, owner: type) -> str:
        between_words = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
        return re.sub(between_words, self._separator, owner.__name__).lower()
