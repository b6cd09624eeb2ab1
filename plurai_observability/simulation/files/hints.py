"""Follows a file's format, given as type hints, down into its values."""

from collections.abc import Container
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Annotated, Any, Required, Union, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

from plurai_observability.evals.spec import Data


def options(hint: Any) -> list[Any]:
    """The bare types that `hint` allows."""
    origin = get_origin(hint)
    if origin in (Annotated, Required):
        return options(get_args(hint)[0])
    if origin in (Union, UnionType):
        return [option for member in get_args(hint) for option in options(member)]
    return [hint]


def marked(hint: Any, mark: str) -> bool:
    """Whether `hint`, or a member of that union, is annotated with `mark`."""
    members = get_args(hint) if get_origin(hint) is Union else [hint]
    return any(mark in getattr(member, "__metadata__", ()) for member in members)


def keys_of(hint: Any) -> dict[str, Any]:
    """The hint of each key of a record. Empty for anything else."""
    for option in options(hint):
        if is_typeddict(option) or is_dataclass(option):
            return _record_keys(option)
    return {}


def inside(hint: Any, step: str | int) -> Any:
    """The hint of the value at one key or index."""
    if isinstance(step, str) and (keys := keys_of(hint)):
        return keys.get(step, Any)
    container = dict if isinstance(step, str) else list
    for option in options(hint):
        if get_origin(option) is container:
            return get_args(option)[-1]
    return Any


def inside_map(hint: Any, key: str, holder: Container[str]) -> Any:
    """As `inside`. The `args` of a Python eval are handed to its function, not compared."""
    return Data if key == "args" and "python" in holder and keys_of(hint) else inside(hint, key)


@cache
def _record_keys(record: type) -> dict[str, Any]:
    return get_type_hints(record, include_extras=True)
