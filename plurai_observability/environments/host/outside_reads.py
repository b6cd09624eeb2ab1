"""Finds out whether a Verifier may depend on anything but the trial that it is given.

A stored run holds the steps and the State. It does not hold a global that an action changed, a file
or a server, so a Verifier that reads one would now reach another verdict for the wrong reason.
This looks at what the function's code can reach, and errs toward finding something.
"""

import dis
import functools
import gc
import inspect
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from plurai_observability.environments.agent.harnesses import Harness
from plurai_observability.environments.apps.mcp import is_fastmcp
from plurai_observability.environments.apps.python import App
from plurai_observability.environments.definitions import Benchmark, Environment, Task, Verifier
from plurai_observability.environments.runtimes.mounts import OUR_PACKAGES, is_library

# What these libraries return depends only on what they are given.
_PURE = {
    *("builtins", "abc", "ast", "base64", "bisect", "cmath", "collections", "contextlib", "copy"),
    *("csv", "dataclasses", "datetime", "decimal", "difflib", "enum", "fractions", "functools"),
    *("hashlib", "heapq", "html", "itertools", "json", "math", "numbers", "operator", "re"),
    *("statistics", "string", "textwrap", "types", "typing", "unicodedata", "zoneinfo"),
    *("logging", "numpy", "pydantic", "regex", *OUR_PACKAGES),
}
# These reach the disk or the clock with no import to show for it, as a method of a Path does.
_IMPURE_NAMES = {
    *("open", "exists", "is_file", "is_dir", "iterdir", "glob", "rglob", "read_text", "read_bytes"),
    *("now", "utcnow", "today", "globals", "eval", "exec", "__import__"),
}
_SCALARS = (str, int, float, bool, bytes, type(None))


def outside_read(verifier: Verifier, task: Task) -> str | None:
    """The name of something beyond the trial that the Verifier's score may read."""
    apps = task.environment.apps
    states = [type(getattr(app, "state", None)) for app in apps]
    scoring = _Reach([verifier.score, *states])
    if scoring.impure:
        return scoring.impure[0]
    # Any other function may have run in the episode, but for a Harness's and a Verifier's score.
    hooks = [task.environment.on_step, *(each.reward for each in task.verifiers)]
    elsewhere = {id(each) for kind in _subclasses(Harness) for each in vars(kind).values()}
    elsewhere |= {id(each.score) for each in gc.get_objects() if type(each) is Verifier}
    elsewhere -= set(map(id, hooks))
    others = [
        each
        for each in gc.get_objects()
        if type(each) is FunctionType
        and not (id(each) in scoring.seen or id(each) in elsewhere)
        and _is_the_users(each.__module__)
    ]
    playing = _Reach([*others, *apps, *states, *hooks], skipped=elsewhere)
    shared = (name for key, name in scoring.mutable.items() if key in playing.seen)
    return next(shared, None) or min(scoring.names & playing.assigned, default=None)


class _Reach:
    """All that some objects lead to through the user's own functions, classes and data."""

    def __init__(self, roots: Iterable[object], skipped: Collection[int] = ()) -> None:
        self.seen: dict[int, object] = {}
        self.mutable: dict[int, str] = {}
        """The name by which each object that can change was reached, by its `id`."""
        self.impure: list[str] = []
        self.names: set[str] = set()
        """The globals, closure variables and attributes of modules and classes that are read."""
        self.assigned: set[str] = set()
        waiting: list[tuple[str, Any]] = [("an object of its own", root) for root in roots]
        while waiting:
            name, value = waiting.pop()
            if not (type(value) in _SCALARS or id(value) in self.seen or id(value) in skipped):
                self.seen[id(value)] = value
                waiting += self._within(name, value)

    def _within(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        kind = type(value)
        if kind is ModuleType:
            self._note_library(value.__name__, name)
        elif kind is MethodType:
            yield from ((name, value.__func__), (name, value.__self__))
        elif kind is functools.partial:
            yield from ((name, each) for each in (value.func, value.args, value.keywords))
        elif kind in (property, functools.cached_property):
            yield name, value.fget if kind is property else value.func
        elif kind is FunctionType and _is_the_users(value.__globals__.get("__name__")):
            yield from self._used_by(value)
        elif (callable(value) and hasattr(value, "__wrapped__")) or kind is classmethod:
            yield name, value.__wrapped__
        elif issubclass(kind, type):
            yield from self._of_class(name, value)
        elif kind.__module__ == "builtins" and callable(value):
            # A function of a library, or a method of a built-in object, such as `notes.get`.
            self._note_library(getattr(value, "__module__", None) or "builtins", name)
            if type(owner := getattr(value, "__self__", None)) is not ModuleType:
                yield name, owner
        elif kind.__module__ != "logging" and kind is not Verifier:
            yield from self._of_instance(name, value)

    def _of_class(self, name: str, kind: type) -> Iterator[tuple[str, Any]]:
        if not _is_the_users(kind.__module__):
            self._note_library(kind.__module__, name)
            return
        if issubclass(kind, App):
            self.impure.append(name)
        for member, each in vars(kind).items():
            if type(each) is FunctionType or not member.startswith(("_", "model_")):
                self.names.add(member)
                yield f"{kind.__name__}.{member}", each
        yield from ((name, base) for base in kind.__bases__)

    def _of_instance(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        kind = type(value)
        if issubclass(kind, App | Environment | Task | Benchmark) or is_fastmcp(value):
            self.impure.append(name)
        if inspect.getattr_static(value, "__hash__") in (None, vars(object)["__hash__"]):
            self.mutable[id(value)] = name
        yield name, kind
        if issubclass(kind, list | tuple | set | frozenset):
            yield from ((name, each) for each in value)
        elif issubclass(kind, Mapping):
            yield from ((name, each) for each in value.values())
        elif _is_the_users(kind.__module__) or kind is SimpleNamespace:
            yield from ((name, each) for each in getattr(value, "__dict__", {}).values())

    def _used_by(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        variables = dict(function.__globals__)
        free = function.__code__.co_freevars
        for name, cell in zip(free, function.__closure__ or (), strict=True):
            try:
                variables[name] = cell.cell_contents
            except ValueError:
                continue  # It has not been given a value yet.
        read, attributes = set(free), set()
        for step in _instructions(function.__code__):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                read.add(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"):
                attributes.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                self._note_library(step.argval, step.argval, imported_late=True)
            elif step.opname in ("STORE_GLOBAL", "STORE_ATTR") or (
                step.opname == "STORE_DEREF" and step.argval in free
            ):
                self.assigned.add(step.argval)
        self.names |= read & variables.keys()
        self.impure += sorted((read | attributes) & _IMPURE_NAMES)
        found = [(name, variables[name]) for name in sorted(read & variables.keys())]
        # The loop also visits what it adds, so that `package.module.data` is followed to its end.
        for name, value in found:
            if type(value) is ModuleType and _is_the_users(value.__name__):
                used = sorted(attributes & vars(value).keys())
                self.names.update(used)
                attributes -= {each for each in used if type(vars(value)[each]) is ModuleType}
                found += [(f"{name}.{each}", vars(value)[each]) for each in used]
        yield from found
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        yield from (("a parameter's default", each) for each in defaults)

    def _note_library(self, module: str, name: str, *, imported_late: bool = False) -> None:
        """A module of the user's that is imported within a function cannot be looked into."""
        is_followed = _is_the_users(module) and not imported_late
        if not is_followed and module.partition(".")[0].lstrip("_") not in _PURE:
            self.impure.append(name)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _subclasses(kind: type) -> list[type]:
    children: list[type] = kind.__subclasses__()
    return [each for child in children for each in (child, *_subclasses(child))]


@functools.cache
def _is_the_users(module: str | None) -> bool:
    if module is None or module.partition(".")[0] in OUR_PACKAGES:
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    return isinstance(file, str) and not is_library(file)
