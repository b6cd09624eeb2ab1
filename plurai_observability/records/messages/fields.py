"""Reads a field alike from an SDK's object and from its dict form."""

from collections.abc import Mapping, Sequence
from typing import Any

from plurai_observability.util.json import to_jsonable


def get(source: object, name: str) -> Any:
    if type(source) is dict or isinstance(source, Mapping):
        return source.get(name)
    return getattr(source, name, None)


def get_text(source: object, *names: str) -> str | None:
    """The first of these fields that holds some text."""
    for name in names:
        value = get(source, name)
        if isinstance(value, str) and value:
            return value if type(value) is str and value.isascii() else str(to_jsonable(value))
    return None


def get_list(source: object, name: str) -> Sequence[Any]:
    value = get(source, name)
    return value if isinstance(value, list | tuple) else ()
