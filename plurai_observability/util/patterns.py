"""Compiles and runs a user's regular expression, always with a time limit.

Patterns are written in the syntax of `re`, which cannot be stopped in mid-match. They are run by
the `regex` library, which can, and which lets other threads work meanwhile.
"""

import functools
import re
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

TIME_LIMIT = 1.0
"""Seconds of processor time for one pattern on one text, and as much again for each million
characters, so that a sound pattern never runs out on a long text."""
_CHARACTERS_PER_LIMIT = 1_000_000
# Nearly every search ends within this, and is spared the cost of making way for other threads.
_QUICK_LIMIT = 0.002
# An escape, a set, or a brace that opens no repeat count.
_TOKEN = r"(?s)\\N\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{(?!(?:\d+|\d*,\d*)\})"

T = TypeVar("T")


class PatternTimeout(Exception):
    """A pattern ran out of time. The message names it and says what to do."""


class Pattern:
    """Make one with `compile_pattern`. Each method raises PatternTimeout, and is thread-safe."""

    def __init__(self, source: str, compiled: Any) -> None:
        self.source = source
        self._compiled = compiled

    def search(self, text: str) -> str | None:
        """The first match, which may be empty, or None. It blocks for up to the time limit."""
        return self._run(self._search, text)

    async def search_off_loop(self, text: str) -> str | None:
        """As `search`, but a slow match is left to a thread while the event loop goes on."""
        from plurai_observability.util.threads import in_thread

        try:
            return self._search(text, _QUICK_LIMIT, False)
        except TimeoutError:
            return await in_thread(lambda: self.search(text))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where each match starts and ends. One time limit covers them all."""
        return self._run(self._spans, text)

    def _run(self, work: Callable[[str, float, bool], T], text: str) -> T:
        try:
            return work(text, _QUICK_LIMIT, False)
        except TimeoutError:
            pass
        try:
            return work(text, _limit_for(text), True)
        except (TimeoutError, MemoryError):
            raise self._timeout(text) from None

    def _search(self, text: str, limit: float, concurrent: bool) -> str | None:
        match = self._compiled.search(text, timeout=limit, concurrent=concurrent)
        return None if match is None else str(match[0])

    def _spans(self, text: str, limit: float, concurrent: bool) -> list[tuple[int, int]]:
        matches = self._compiled.finditer(text, timeout=limit, concurrent=concurrent)
        return [match.span() for match in matches]

    def _timeout(self, text: str) -> PatternTimeout:
        return PatternTimeout(
            f"The pattern {self.source} ran out of time ({_limit_for(text):.2g} s) on a text of "
            f"{len(text):,} characters. Simplify it: a repeat within a repeat, as in (a+)+, is "
            "the usual cause."
        )


@functools.lru_cache(maxsize=1024)
def compile_pattern(source: str, flags: int = 0) -> Pattern:
    """Accepts what `re` accepts, with its flags, and raises `re.error` for anything else."""
    import regex

    try:
        with warnings.catch_warnings():
            # `re` warns of sets such as [[a] that a later Python may read differently.
            warnings.simplefilter("ignore", FutureWarning)
            re.compile(source, flags)
        # The two libraries give some flags different numbers.
        named = sum(getattr(regex, str(flag.name)) for flag in re.RegexFlag(flags))
        compiled = regex.compile(re.sub(_TOKEN, _as_literal, source), named | regex.VERSION0)
    except (regex.error, OverflowError, RecursionError) as error:
        raise re.error(str(error)) from None
    return Pattern(source, compiled)


def _as_literal(token: re.Match[str]) -> str:
    """Escapes what is plain text to `re` and syntax to `regex`, such as {e} and [[:alpha:]]."""
    text = token[0]
    if text.startswith("["):
        return "[" + re.sub(r"(?s)(\\.)|\[", lambda part: part[1] or r"\[", text[1:])
    return r"\{" if text == "{" else text


def _limit_for(text: str) -> float:
    return TIME_LIMIT * (1 + len(text) / _CHARACTERS_PER_LIMIT)
