"""Helps to word messages: near names, long lists and long values."""

import difflib
import json
from collections.abc import Collection, Iterable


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
    return shortened(json.dumps(value, ensure_ascii=False), limit)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
