"""Checks the values that a user passes to Environments' classes."""

import dataclasses
import difflib
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import describe

T = TypeVar("T")


def wrong(name: str, value: object, remedy: str) -> UsageError:
    return UsageError(f"{name} is {describe(value):.100}. {remedy}")


def choices(word: object, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(str(word), known, n=1, cutoff=0.7):
        return f"Did you mean {close[0]!r}?"
    return f"Use one of: {', '.join(known)}." if known else "There are none."


def require_one_of(name: str, value: object, known: Collection[str]) -> None:
    if not isinstance(value, str) or value not in known:
        raise wrong(name, value, choices(value, known))


def require_text(name: str, value: object) -> None:
    if not isinstance(value, str) or not value.strip():
        raise wrong(name, value, "Give some text.")


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise wrong(name, value, "Give True or False.")


def require_positive(name: str, value: object, *, whole: bool = False) -> None:
    kinds = (int,) if whole else (int, float)
    if isinstance(value, bool) or not isinstance(value, kinds) or not 0 < value < math.inf:
        raise wrong(name, value, f"Give a {'whole ' * whole}number above 0.")


def require_unique(what: str, names: Iterable[str], remedy: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise UsageError(f"Two {what} are called {name!r}. {remedy}")
        seen.add(name)


def list_of(name: str, values: Any, kind: type[T]) -> list[T]:
    """A single value stands for a list of one."""
    if isinstance(values, kind):
        return [values]
    remedy = f"Give a list of {'strings' if kind is str else f'{kind.__name__} objects'}."
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise wrong(name, values, remedy)
    listed = list(values)
    for value in listed:
        if not isinstance(value, kind):
            raise wrong(f"An item of {name}", value, remedy)
    return listed


def from_mapping(kind: type[T], name: str, given: object) -> T:
    """Builds the dataclass `kind` from a dict of its fields."""
    if isinstance(given, kind):
        return given
    if given is not None and not isinstance(given, Mapping):
        raise wrong(name, given, "Give a dict.")
    known = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    for key in given or {}:
        require_one_of(f"A key of {name}", key, known)
    return kind(**given or {})
