"""Strict JSON: no duplicate key, no NaN, no half of a character, no endless nesting."""

import gc
import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from plurai_observability.simulation.files import limits
from plurai_observability.simulation.files.mistakes import FileMistake
from plurai_observability.util.json import escape_surrogates
from plurai_observability.util.wording import brief

HALF_CHARACTER = "a \\u escape gives half of a character. Complete the pair, or remove it."
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_TOKEN = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")(\s*:)?|[{}]|[-+.\w]+')


def parse_json(text: str) -> Any:
    try:
        data = _decoder.decode(text)
    except json.JSONDecodeError as error:
        raise FileMistake(
            f"not valid JSON at column {error.colno}: {error.msg}. JSON takes straight double "
            "quotes, and no comments or trailing commas.",
            error.lineno,
        ) from None
    except RecursionError:
        raise FileMistake(limits.TOO_DEEP) from None
    except ValueError:
        _refuse_first_flaw(text)
        raise
    if _SURROGATE_ESCAPE.search(text):
        _refuse_first_flaw(text)
    _check_nesting(data)
    return data


def parse_json_lines(lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Each line's number and value."""
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            yield number, parse_json(line.rstrip("\n"))
        except FileMistake as mistake:
            raise FileMistake(f"{mistake} Each line holds one whole value.", number) from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise ValueError
    return mapping


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number


_decoder = json.JSONDecoder(
    object_pairs_hook=_unique_keys, parse_float=_finite, parse_constant=_finite
)


def _check_nesting(data: Any) -> None:
    level = [data]
    for _ in range(limits.NESTING + 1):
        # The items of every map and list on one level, gathered in C rather than in a loop.
        if not (level := gc.get_referents(*level)):
            return
    raise FileMistake(limits.TOO_DEEP)


def _refuse_first_flaw(text: str) -> None:
    """The decoder's hooks cannot tell where they are, so this slower pass finds the line."""

    def refuse(message: str) -> NoReturn:
        raise FileMistake(message, text.count("\n", 0, token.start()) + 1) from None

    open_maps: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        if token[0] == "{":
            open_maps.append(set())
        elif token[0] == "}":
            open_maps.pop()
        elif token[1]:
            word = json.loads(token[1]) if "\\" in token[1] else token[1][1:-1]
            if escape_surrogates(word) != word:
                refuse(HALF_CHARACTER)
            if token[2]:
                if word in open_maps[-1]:
                    refuse(f"duplicate key {brief(word)}. Keep one of them.")
                open_maps[-1].add(word)
        else:
            try:
                _decoder.decode(token[0])
            except ValueError:
                refuse(f"{token[0][:20]} is not a number that JSON can hold. Use text or null.")
