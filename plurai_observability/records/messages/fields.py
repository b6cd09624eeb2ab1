"""Reads a field alike from an SDK's object and from its dict form."""

from collections.abc import Mapping, Sequence
from functools import cache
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


def get_either(source: object, name: str) -> Any:
    """The field `name`, which JSON may spell in camel case where Python has snake case."""
    value = get(source, name)
    return get(source, _camel_case(name)) if value is None else value


@cache
def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))
