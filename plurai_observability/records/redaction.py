"""Removes credentials and configured patterns from whatever is stored or sent."""

import dataclasses
import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, TypeVar
from urllib.parse import quote

from plurai_observability.util.json import dumps

Stretch = tuple[int, int]
"""Where a part of a text starts and ends."""

SHORTEST_PIECE = 8
"""A shorter one gives little away, and may well be an ordinary word."""
# A text this long may have been cut with no mark. More of a secret must show to say so.
_LONG_TEXT, _SHORTEST_UNMARKED_PIECE = 200, 12
_CUT = re.compile(r"…|\.\.\.")
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|[bfnrt"\\/])')


def has_cut(text: str) -> bool:
    return len(text) >= _LONG_TEXT or "…" in text or "..." in text


def pieces(text: str, secrets: Sequence[str]) -> Iterator[Stretch]:
    """Each start of a secret that runs into a cut, and each part that goes on from one."""
    cuts = [(*cut.span(), SHORTEST_PIECE) for cut in _CUT.finditer(text)]
    if len(text) >= _LONG_TEXT:
        cuts += [(edge, edge, _SHORTEST_UNMARKED_PIECE) for edge in (0, len(text))]
    starts = {start for start, _, _ in cuts}
    for start, end, shortest in cuts:
        before, after = text[max(start - shortest, 0) : start], text[end : end + shortest]
        for secret in [s for s in secrets if before in s] if len(before) == shortest else ():
            for place in _places(before, secret):
                if text.endswith(secret[: place + shortest], 0, start):
                    yield start - shortest - place, start
        for secret in [s for s in secrets if after in s] if len(after) == shortest else ():
            for place in _places(after, secret):
                rest = secret[place:]
                shared = sum(takewhile(bool, map(str.__eq__, rest, text[end : end + len(rest)])))
                if shared == len(rest) or end + shared in starts:
                    yield end, end + shared


def unescaped(text: str) -> tuple[str, Callable[[int], int]]:
    """With JSON's escapes undone, and a function from its positions to those in `text`."""
    places: list[int] = []
    saved = [0]

    def undo(escape: re.Match[str]) -> str:
        places.append(escape.start() - saved[-1])
        saved.append(saved[-1] + len(escape[0]) - 1)
        return str(json.loads(f'"{escape[0]}"'))

    return _ESCAPE.sub(undo, text), lambda place: place + saved[bisect_left(places, place)]


def _places(part: str, whole: str) -> Iterator[int]:
    place = -1
    while (place := whole.find(part, place + 1)) >= 0:
        yield place


REDACTED = "[redacted]"
_SECRET_ENDINGS = ("KEY", "TOKEN", "SECRET", "PASSWORD")
# A shorter value is as likely to be an ordinary word as a credential.
_MIN_SECRET_LENGTH = 16
# A comment or a fault quotes a value of its own trial, which was redacted moments before.
_MATCHES_REMEMBERED, _LONGEST_REMEMBERED = 2_000, 4_000
# An instrumentor's span holds messages as JSON, and they hold a tool's arguments as JSON.
_DEEPEST_ESCAPING = 3
# Fields that identify a record or say what it is. A pattern such as \d{8} must not touch them.
_STRUCTURE = frozenset(
    {"kind", "status", "owner", "mode", "role", "span_id", "parent_id", "stop_reason"}
    | {"run_id", "set_id", "scenario_id", "thread_id", "trace_id", "world_digest"}
)

T = TypeVar("T")


def secrets_in(variables: Mapping[str, str | None]) -> set[str]:
    """The values of the variables that are named and sized like credentials."""
    return {
        value
        for name, value in variables.items()
        if value and len(value) >= _MIN_SECRET_LENGTH and name.upper().endswith(_SECRET_ENDINGS)
    }


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._secrets: list[str] = []
        self._telltales: list[str] = []
        self._matched: dict[str, None] = {}
        """What the patterns found lately, oldest first. Half of it would match no pattern."""
        self.add_secrets(secrets)

    def add_secrets(self, secrets: Iterable[str]) -> None:
        known = set(self._secrets)
        for secret in filter(None, secrets):
            # Tool arguments and results are often JSON held in a string, and errors quote URLs.
            known |= {secret, json.dumps(secret)[1:-1]}
            known |= {quote(secret, safe, errors="replace") for safe in ("", "/")}
        # Longest first, so that a secret which contains another goes whole.
        self._secrets = sorted(known, key=len, reverse=True)
        ends = {end for s in known for end in (s[:SHORTEST_PIECE], s[-SHORTEST_PIECE:])}
        # A record with a lone surrogate has everything beyond ASCII escaped.
        self._telltales = list(
            {
                json.dumps(telltale, ensure_ascii=only)[1:-1]
                for telltale in (*ends, *"…" * bool(known))
                for only in (True, False)
            }
        )

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        if has_cut(text):
            text = _blanked(text, pieces(text, (*self._secrets, *self._matched)))
        return _blanked(text, self._matches(text)) if self._patterns else text

    def may_change(self, encoded: str) -> bool:
        """False when the record of which this is the JSON holds nothing to redact."""
        return bool(self._patterns) or any(map(encoded.__contains__, self._telltales))

    def copy(self, record: T) -> T:
        """A redacted copy of a record or of clean data."""
        copied: T = self._walk(record, numbers=True)
        return copied

    def json(self, record: object) -> str:
        """`record` as redacted JSON. Most records hold no secret and are not walked."""
        encoded = dumps(record).decode()
        return dumps(self.copy(record)).decode() if self.may_change(encoded) else encoded

    def _matches(self, text: str, depth: int = 0) -> Iterator[Stretch]:
        for pattern in self._patterns:
            for found in pattern.finditer(text):
                if found[0]:
                    self._remember(found[0])
                    yield found.span()
        if "\\" in text and depth < _DEEPEST_ESCAPING:
            plain, place_of = unescaped(text)
            for start, end in self._matches(plain, depth + 1) if plain != text else ():
                yield place_of(start), place_of(end)

    def _remember(self, match: str) -> None:
        if SHORTEST_PIECE < len(match) <= _LONGEST_REMEMBERED:
            self._matched[match] = self._matched.pop(match, None)
            if len(self._matched) > 2 * _MATCHES_REMEMBERED:
                self._matched = dict.fromkeys(list(self._matched)[-_MATCHES_REMEMBERED:])

    def _walk(self, value: Any, *, numbers: bool) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return self._walk_dict(value)
        if isinstance(value, list | tuple):
            return [self._walk(item, numbers=True) for item in value]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            # A record's own numbers are times and counts, not content.
            content = {
                name: self._walk(item, numbers=False)
                for name, item in vars(value).items()
                if name not in _STRUCTURE
            }
            return dataclasses.replace(value, **content)
        if numbers and type(value) is int and (text := self.text(str(value))) != str(value):
            return text
        return value

    def _walk_dict(self, data: dict[str, Any]) -> dict[str, Any]:
        walked: dict[str, Any] = {}
        for key, item in data.items():
            name = self.text(key)
            if name in walked:
                name = f"{name} ({len(walked) + 1})"
            walked[name] = self._walk(item, numbers=True)
        return walked


def _blanked(text: str, stretches: Iterable[Stretch]) -> str:
    parts, done = [], 0
    for start, end in sorted(stretches):
        if start >= done:
            parts += [text[done:start], REDACTED]
        done = max(done, end)
    return "".join(parts) + text[done:]
