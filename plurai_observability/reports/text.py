"""Keeps the text of users, agents and tools from acting on a terminal."""

import os
import re
import shlex
from pathlib import Path

# Control characters, lone surrogates, and the marks that break or reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells out whatever a terminal would obey. Line breaks and tabs stay."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, width: int = 300) -> str:
    line = printable(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def command(*words: object) -> str:
    """A line to paste into a shell."""
    return " ".join(map(_quote, map(str, words)))


def argument(path: str | Path) -> str:
    """A path as short as it can be from here, and never mistaken for a flag."""
    whole = Path(path).absolute()
    text = str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)
    return os.path.join(".", text) if text.startswith("-") else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def _quote(word: str) -> str:
    if printable(word) == word and "\n" not in word:
        return shlex.quote(word)
    # Byte by byte, since a shell reads \xe9 as that byte and not as é.
    spelt = word.encode(errors="surrogateescape").decode("latin-1").encode("unicode_escape")
    escaped = spelt.decode().replace("'", "\\'")
    return f"$'{escaped}'"
