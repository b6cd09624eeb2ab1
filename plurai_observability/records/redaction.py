"""The one redactor: it removes credentials and `redact:` patterns from what is stored or sent."""

import dataclasses
import functools
import json
import re
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any, TypeVar
from urllib.parse import quote

from plurai_observability.records.credentials import (
    NUMBER_FIELD,
    Hint,
    Stretch,
    find_credentials,
    hint_of_field,
    is_secret,
    is_secret_field,
    may_hold_credentials,
)
from plurai_observability.records.credentials import secrets_in as secrets_in
from plurai_observability.util.json import dumps
from plurai_observability.util.patterns import PatternTimeout, compile_pattern

REDACTED = "[redacted]"
WITHHELD = f"{REDACTED} (withheld, because a redact: pattern ran out of time on it)"

# A shorter piece of a secret gives little away, and may well be an ordinary word.
_SHORTEST_PIECE = 8
# A text this long may have been cut with no mark. More of a secret must show to say so.
_LONG_TEXT, _SHORTEST_UNMARKED_PIECE = 200, 12
_CUT = re.compile(r"…|\.\.\.")
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|[bfnrt"\\/])')
# A comment or a fault quotes a value of its own trial, which was redacted moments before.
_MATCHES_REMEMBERED, _CREDENTIALS_REMEMBERED, _LONGEST_REMEMBERED = 2_000, 100, 4_000
_SHORTEST_REMEMBERED = 4
_QUOTES = (('"', '"'), ("'", "'"), ('"', '\\"'))
# An instrumentor's span holds messages as JSON, and they hold a tool's arguments as JSON.
_DEEPEST_ESCAPING = 3
# Fields that identify a record or say what it is. A pattern such as \d{8} must not touch them.
_STRUCTURE = frozenset(
    {"kind", "status", "owner", "mode", "role", "span_id", "parent_id", "stop_reason", "cause"}
    | {"run_id", "set_id", "scenario_id", "thread_id", "trace_id", "world_digest", "variant_of"}
    | {"prompt", "ended_early_cause", "source", "known_tools", "tool_parameters"}
)
# Some data names a field in one place and holds its value in another: a header, or a difference.
_NAMING_KEYS, _VALUE_KEYS = ("name", "key", "path"), ("value", "expected", "actual")

T = TypeVar("T")


class Redactor:
    """Removes known secrets, whatever is shaped or labelled like one, and the patterns' matches.

    Placeholders and plain words among `secrets` are ignored. A credential that is found in one
    place is remembered for a while, and removed where it is repeated without its label. With
    `known_only`, only `secrets` and `patterns` are removed. Threads may share a Redactor.
    """

    def __init__(
        self, secrets: Iterable[str] = (), patterns: Iterable[str] = (), *, known_only: bool = False
    ) -> None:
        self._patterns = [compile_pattern(pattern) for pattern in patterns]
        self._searches = not known_only
        self._lock = threading.Lock()
        self._given: set[str] = set()
        self._found: list[str] = []
        """The credentials that were found lately, oldest first."""
        self._found_words: list[str] = []
        """Those too short or too plain to remove everywhere. They go where they stand in quotes."""
        self._secrets: list[str] = []
        """Each spelling of the given and the found ones, longest first."""
        self._telltales: list[str] = []
        self._matched: dict[str, None] = {}
        """What the patterns found lately, oldest first. Half of it would match no pattern."""
        self._too_slow: set[int] = set()
        """The hashes of withheld texts, which a state or a history repeats in every turn."""
        self.add_secrets(secrets)

    @property
    def has_patterns(self) -> bool:
        """Patterns can take seconds, so an event loop leaves such a Redactor's work to a thread."""
        return bool(self._patterns)

    def add_secrets(self, secrets: Iterable[str]) -> None:
        if new := {secret for secret in set(secrets) - self._given if secret and is_secret(secret)}:
            with self._lock:
                self._given |= new
                self._list_spellings()

    def text(self, text: str) -> str:
        known = self._secrets
        text = self._text(text)
        return text if known is self._secrets else self._without_secrets(text)

    def matches(self, text: str) -> list[str]:
        """The parts of the text that the patterns match. It may raise PatternTimeout."""
        return [text[start:end] for start, end in _at_any_depth(self._matches, text)]

    def may_change(self, encoded: str) -> bool:
        """False when the record of which this is the JSON holds nothing to redact."""
        return (
            bool(self._patterns)
            or any(map(encoded.__contains__, self._telltales))
            or (self._searches and may_hold_credentials(encoded))
        )

    def copy(self, record: T) -> T:
        """A redacted copy of a record or of clean data."""
        known = self._secrets
        copied: T = self._walk(record, numbers=True)
        if known is not self._secrets:
            # A credential that was found late in the record may also stand earlier in it.
            copied = self._walk(record, numbers=True)
        return copied

    def json(self, record: object) -> str:
        """`record` as redacted JSON."""
        return self.with_json(record)[1]

    def with_json(self, record: T) -> tuple[T, str]:
        """The redacted record and its JSON. Most hold no secret, and are not walked or copied."""
        encoded = dumps(record).decode()
        if not self.may_change(encoded):
            return record, encoded
        copied = self.copy(record)
        return copied, dumps(copied).decode()

    async def off_loop(self, work: Callable[[], T]) -> T:
        """Calls `work`, which uses this Redactor, in a thread if patterns could make it slow."""
        if not self._patterns:
            return work()
        from plurai_observability.util.threads import in_thread

        return await in_thread(work)

    def _list_spellings(self) -> None:
        every = (*self._given, *self._found)
        known = set[str]().union(*map(_spellings, every))
        self._telltales = list(set[str]().union(*map(_telltales, (*every, *self._found_words))))
        # Longest first, so that a secret which contains another goes whole.
        self._secrets = sorted(known, key=len, reverse=True)

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        for word in filter(text.__contains__, self._found_words):
            for opening, closing in _QUOTES:
                text = text.replace(opening + word + closing, opening + REDACTED + closing)
        return text

    def _text(self, text: str) -> str:
        if self._too_slow and hash(text) in self._too_slow:
            return WITHHELD
        cleaned = self._without_secrets(text)
        if len(cleaned) >= _LONG_TEXT or "…" in cleaned or "..." in cleaned:
            cleaned = _blanked(cleaned, _cut_pieces(cleaned, (*self._secrets, *self._matched)))
        if self._searches and len(cleaned) > _SHORTEST_PIECE and may_hold_credentials(cleaned):
            # The quotes keep JSON that is held in a string valid.
            cleaned = re.sub(NUMBER_FIELD, rf"\1\2{REDACTED}\2", cleaned)
            cleaned = _blanked(cleaned, _at_any_depth(self._credentials, cleaned))
        if not self._patterns:
            return cleaned
        try:
            return _blanked(cleaned, _at_any_depth(self._matches, cleaned))
        except PatternTimeout:
            self._too_slow.add(hash(text))
            return WITHHELD

    def _credentials(self, text: str) -> list[Stretch]:
        found = [span for span in find_credentials(text) if not text.startswith(REDACTED, span[0])]
        self._remember_credentials(text[start:end] for start, end in found)
        return found

    def _remember_credentials(self, values: Iterable[str]) -> None:
        new = [
            value
            for value in dict.fromkeys(values)
            if _SHORTEST_REMEMBERED <= len(value) <= _LONGEST_REMEMBERED
            and not (value in self._found or value in self._found_words or REDACTED in value)
        ]
        if not new:
            return
        with self._lock:
            found, words = self._found.copy(), self._found_words.copy()
            for value in new:
                is_distinct = len(value) >= _SHORTEST_PIECE and is_secret(value)
                (found if is_distinct else words).append(value)
            self._found = found[-_CREDENTIALS_REMEMBERED:]
            self._found_words = words[-_CREDENTIALS_REMEMBERED:]
            self._list_spellings()

    def _matches(self, text: str) -> list[Stretch]:
        found = [(s, e) for pattern in self._patterns for s, e in pattern.spans(text) if e > s]
        with self._lock:
            for start, end in found:
                if _SHORTEST_PIECE < end - start <= _LONGEST_REMEMBERED:
                    self._matched[text[start:end]] = self._matched.pop(text[start:end], None)
            if len(self._matched) > 2 * _MATCHES_REMEMBERED:
                self._matched = dict.fromkeys(list(self._matched)[-_MATCHES_REMEMBERED:])
        return found

    def _walk(self, value: Any, *, numbers: bool) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return self._walk_dict(value)
        if isinstance(value, list | tuple):
            if self._searches and (hint := _hint_for_pair(value)):
                return [value[0], self._field(value[1], hint)]
            return [self._walk(item, numbers=True) for item in value]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            # A record's own numbers are times and counts, not content.
            content = {
                name: self._walk(item, numbers=False)
                for name, item in vars(value).items()
                if name not in _STRUCTURE
            }
            return dataclasses.replace(value, **content)
        if numbers and type(value) is int and (text := self._text(str(value))) != str(value):
            return text
        return value

    def _walk_dict(self, data: dict[str, Any]) -> dict[str, Any]:
        walked: dict[str, Any] = {}
        for key, item in data.items():
            name = self._text(key)
            if name in walked:
                name = f"{name} ({len(walked) + 1})"
            hint = _hint_for(key, data) if self._searches else None
            walked[name] = self._field(item, hint) if hint else self._walk(item, numbers=True)
        return walked

    def _field(self, value: Any, hint: Hint) -> Any:
        """The value of a field that is named like a credential."""
        if isinstance(value, list):
            return [self._field(item, hint) for item in value]
        walked = self._walk(value, numbers=True)
        if type(value) not in (str, int) or not value or not is_secret_field(str(value), hint):
            return walked
        if isinstance(walked, str) and re.fullmatch(rf"\w+ {re.escape(REDACTED)}", walked):
            return walked  # A header keeps its scheme.
        self._remember_credentials([str(value)])
        return REDACTED


def _hint_for(key: str, data: dict[str, Any]) -> Hint | None:
    if key not in _VALUE_KEYS:
        return hint_of_field(key)
    names = (name for naming in _NAMING_KEYS if isinstance(name := data.get(naming), str))
    return next(filter(None, map(hint_of_field, names)), None)


def _hint_for_pair(items: Sequence[Any]) -> Hint | None:
    """Headers often come as pairs. A list of two fields' names has that form too, and is spared."""
    if len(items) != 2 or not all(isinstance(item, str) for item in items):
        return None
    name, value = items
    is_pair = re.fullmatch(r"[A-Za-z_-]{1,40}", name) and is_secret(value, Hint.MAYBE)
    return hint_of_field(name) if is_pair else None


@functools.lru_cache(maxsize=1024)
def _spellings(secret: str) -> set[str]:
    """Tool arguments and results are often JSON held in a string, and errors quote URLs."""
    in_urls = {quote(secret, safe, errors="replace") for safe in ("", "/")}
    return {secret, json.dumps(secret)[1:-1], *in_urls}


@functools.lru_cache(maxsize=1024)
def _telltales(secret: str) -> set[str]:
    """One of these is in the JSON of any text that holds the secret, or a piece that was cut."""
    ends = {end for s in _spellings(secret) for end in (s[:_SHORTEST_PIECE], s[-_SHORTEST_PIECE:])}
    # A record with a lone surrogate has everything beyond ASCII escaped.
    return {
        json.dumps(end, ensure_ascii=only)[1:-1] for end in (*ends, "…") for only in (True, False)
    }


def _at_any_depth(
    find: Callable[[str], list[Stretch]], text: str, depth: int = 0
) -> Iterator[Stretch]:
    """What `find` finds in the text, and in the JSON that the text holds."""
    yield from find(text)
    if "\\" in text and depth < _DEEPEST_ESCAPING:
        plain, place_of = _unescaped(text)
        for start, end in _at_any_depth(find, plain, depth + 1) if plain != text else ():
            yield place_of(start), place_of(end)


def _cut_pieces(text: str, secrets: Sequence[str]) -> Iterator[Stretch]:
    """Each start of a secret that runs into a cut, and each part that goes on from one."""
    cuts = [(*cut.span(), _SHORTEST_PIECE) for cut in _CUT.finditer(text)]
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


def _unescaped(text: str) -> tuple[str, Callable[[int], int]]:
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


def _blanked(text: str, stretches: Iterable[Stretch]) -> str:
    parts, done = [], 0
    for start, end in sorted(stretches):
        if start >= done:
            parts += [text[done:start], REDACTED]
        done = max(done, end)
    return "".join(parts) + text[done:]
