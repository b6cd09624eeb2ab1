"""Follows references from a graph or a function to all that it can use. Nothing is called."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_MOST_OBJECTS = 500_000
_FRAMEWORKS = ("langgraph", "langchain", "deepagents")


def is_a(value: object, *class_names: str) -> bool:
    """By name, so that no framework is imported here."""
    return any(kind.__name__ in class_names for kind in type(value).__mro__)


def is_own(module_name: object) -> bool:
    """Whether a module is the user's, rather than Python's or an installed library's."""
    name = str(module_name)
    if name.partition(".")[0] in sys.stdlib_module_names or name not in sys.modules:
        return False
    file = str(vars(sys.modules[name]).get("__file__"))
    return "site-packages" not in file and "dist-packages" not in file


class Reach:
    def __init__(self, *roots: Any) -> None:
        self.objects: list[Any] = []
        self.names: set[str] = set()
        """The globals and attributes that the user's code among `objects` mentions."""
        seen: set[int] = set()
        pending = list(roots)
        while pending and len(seen) < _MOST_OBJECTS:
            value = pending.pop()
            if type(value) in (str, bytes, int, float, bool) or id(value) in seen:
                continue
            seen.add(id(value))
            self.objects.append(value)
            # A proxy or a lazy object may refuse to be looked into.
            with contextlib.suppress(Exception):
                pending += reversed(list(self._referents(value)))

    def _referents(self, value: Any) -> Iterator[Any]:
        kind = type(value)
        if is_a(value, "BaseTool"):
            # What a tool uses never runs once the tool is mocked.
            return
        if issubclass(kind, dict):
            yield from dict.values(value)
        elif issubclass(kind, list | tuple | set | frozenset):
            yield from value
        elif kind is FunctionType:
            yield from self._used_by(value)
        elif kind is MethodType:
            yield from (value.__func__, value.__self__)
        elif kind is functools.partial:
            yield from (value.func, value.args, value.keywords)
        elif issubclass(kind, type):
            if is_own(value.__module__):
                yield from (*vars(value).values(), *value.__bases__)
        elif issubclass(kind, staticmethod | classmethod) or is_a(value, "_lru_cache_wrapper"):
            yield value.__wrapped__
        elif is_own(kind.__module__) or kind.__module__.startswith((*_FRAMEWORKS, "types")):
            yield from (*vars(value).values(), kind)

    def _used_by(self, function: FunctionType) -> Iterator[Any]:
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                yield cell.cell_contents
        yield from (function.__defaults__, function.__kwdefaults__)
        if is_own(function.__globals__.get("__name__")):
            names = dict.fromkeys(_names_in(function.__code__))
            self.names.update(names)
            yield from _named(function.__globals__, list(names), set())


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _named(variables: dict[str, Any], names: list[str], entered: set[str]) -> Iterator[Any]:
    """The variables with these names, also in the user's modules that they lead to."""
    for value in (variables[name] for name in names if name in variables):
        if type(value) is not ModuleType:
            yield value
        elif is_own(value.__name__) and value.__name__ not in entered:
            entered.add(value.__name__)
            yield from _named(vars(value), names, entered)


def from_graph(graph: Any) -> Reach:
    """For a LangGraph graph, compiled or not."""
    return Reach(graph.nodes, getattr(getattr(graph, "builder", graph), "branches", None))
