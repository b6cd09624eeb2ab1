"""Finds references to a real tool that `apply_mocks` could not replace."""

import gc
import sys
from collections import deque
from collections.abc import Collection, Iterable
from types import FrameType, FunctionType, ModuleType
from typing import Any

from plurai_observability.mocks.registry import Registry, registry
from plurai_observability.mocks.routes import Mark, unwrapped

# The search goes by breadth, so a large data set costs a bounded time and hides only what is deep.
_MOST_OBJECTS = 100_000


def stale_references(modules: Collection[str], harness: str) -> dict[str, str]:
    """For each replaced tool, a variable of these modules that still leads to the real function."""
    tools = {id(real): name for name, real in registry.replaced.items()}
    found: dict[str, str] = {}
    pending: deque[tuple[str, Any]] = deque()
    for module in modules if tools else ():
        for variable, value in getattr(sys.modules.get(module), "__dict__", {}).items():
            # A harness may keep the real function under another name, to call it on purpose.
            on_purpose = module == harness and tools.get(id(value), variable) != variable
            if not (on_purpose or variable.startswith("__")):
                pending.append((f"{module}.{variable}", value))
    seen = {id(handler.function) for handler in registry.handlers.values()}
    while pending:
        holder, value = pending.popleft()
        if tool := tools.get(id(value)):
            found.setdefault(tool, holder)
        elif id(value) not in seen and len(seen) < _MOST_OBJECTS:
            seen.add(id(value))
            pending += ((holder, item) for item in _held(value, modules) if gc.is_tracked(item))
    return found


def _held(value: Any, modules: Collection[str]) -> Iterable[Any]:
    """Runs none of the user's code: not even `isinstance`, which asks a proxy for its class."""
    kind = type(value)
    if issubclass(kind, ModuleType | FrameType | Mark | Registry):
        return ()
    if kind.__module__ == "unittest.mock":
        # A stubbed module remembers the attribute that was replaced.
        return ()
    if kind is FunctionType:
        is_stand_in = unwrapped(value) is not value
        return () if is_stand_in else (value.__defaults__, value.__kwdefaults__, value.__closure__)
    if issubclass(kind, type):
        own = vars(value).values() if value.__module__ in modules else ()
        # A base class keeps the method that a subclass had replaced.
        return [item for item in own if type(item) not in (FunctionType, staticmethod)]
    return gc.get_referents(value)
