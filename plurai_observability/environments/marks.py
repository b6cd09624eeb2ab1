"""Finds the methods that a decorator has marked."""

import inspect
from collections.abc import Iterator
from typing import Any


def marked_methods(instance: object, mark: str) -> Iterator[tuple[str, Any]]:
    """Each one's name and mark, a base class's first. An override keeps what it overrides."""
    found: dict[str, Any] = {}
    for kind in reversed(type(instance).__mro__):
        for name, member in vars(kind).items():
            function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
            # Not only a function: `functools.cache` and its like wrap one in an object.
            if not callable(function):
                found.pop(name, None)
            elif marked := inspect.getattr_static(function, mark, None):
                found[name] = marked
    yield from found.items()
