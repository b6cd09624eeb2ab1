"""Finds a secret that has been cut short or escaped, and so no longer looks like itself."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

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
