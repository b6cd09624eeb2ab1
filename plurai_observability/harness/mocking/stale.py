"""Finds references to a real tool that `apply_mocks` could not replace."""

import sys
from collections.abc import Iterable
from typing import Any

from plurai_observability.world.registry import registry


def stale_references(modules: Iterable[str], harness: str) -> dict[str, str]:
    """For each replaced tool, a variable of these modules that still holds the real function."""
    tools = {id(real): name for name, real in registry.replaced.items()}
    found: dict[str, str] = {}
    for module in modules if tools else ():
        for variable, value in getattr(sys.modules.get(module), "__dict__", {}).items():
            for item in _held(value):
                tool = tools.get(id(item))
                # A harness may keep the real function under another name, to call it on purpose.
                if tool and not (module == harness and item is value and variable != tool):
                    found.setdefault(tool, f"{module}.{variable}")
    return found


def _held(value: Any) -> Iterable[Any]:
    if type(value) is dict:
        return value.values()
    return value if type(value) in (list, tuple) else [value]
