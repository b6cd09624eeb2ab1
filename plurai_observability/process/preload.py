"""Finds what the fork server can import for its children without changing how they behave."""

import contextlib
import functools
import importlib
import importlib.util
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from fnmatch import translate
from pathlib import Path
from types import ModuleType
from typing import Any

from plurai_observability.integrations import PRELOADED_LIBRARIES
from plurai_observability.mocks.integration import in_use
from plurai_observability.mocks.registry import Registry, registry
from plurai_observability.process import schemas, tls
from plurai_observability.process.frames import PreloadPlan

_INSTALLED = ("site-packages", "dist-packages")
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__))
_STUB = "a stub"


class ImportLog:
    """Notes what the user's code loads. Make it before that code is imported, and read it after."""

    def __init__(self, harness: Path) -> None:
        self._is_own = own_file_test(harness)
        self._environment = dict(os.environ)
        self._modules = set(sys.modules)
        self._contexts = tls.log_contexts()

    def own_files(self) -> dict[str, str]:
        """The file of each module of the user's that the import loaded."""
        return {
            name: origin
            for name, origin in self._loaded().items()
            if self._is_own(origin) and not _is_ours(name)
        }

    def plan(self, libraries: Sequence[str] | None) -> PreloadPlan:
        """What `preload` takes. `libraries` is the config's list, if it has one."""
        before, after = self._environment, os.environ
        loaded = self._loaded()
        wanted = list(loaded.items()) if libraries != [] else []
        if libraries is None:
            libraries = [*PRELOADED_LIBRARIES, *(n for each in in_use() for n in each.preloaded())]
            # A file of the user's own may have a name that matches a library's pattern.
            wanted = [(n, at) for n, at in wanted if _is_installed(at) or _is_basic(n, at)]
        listed = re.compile("|".join(translate(f"{library}.*") for library in libraries))
        modules = [
            name
            for name, origin in wanted
            if origin != _STUB and (_is_basic(name, origin) or listed.match(f"{name}."))
        ]
        return {
            "modules": modules,
            "schemas": schemas.built_late(set(modules)),
            "contexts": list(self._contexts) if wanted else [],
            "origins": loaded,
            "changed": {
                k: after.get(k) for k in {*before, *after} if before.get(k) != after.get(k)
            },
        }

    def _loaded(self) -> dict[str, str]:
        modules = list(sys.modules.items())
        return {name: _origin(module) for name, module in modules if name not in self._modules}


def preload(plan: PreloadPlan) -> str | None:
    """Imports the plan's modules. If it returns a reason, this process must fork no children."""
    threads = threading.active_count()
    present = set(sys.modules)
    with _watching_environment(plan["changed"]) as read:
        for name in plan["modules"]:
            # A module that needs something of the harness's is left to each child.
            with contextlib.suppress(Exception):
                importlib.import_module(name)
        schemas.build(plan["schemas"])
    if clashes := sorted(read.intersection(plan["changed"])):
        return f"a library reads {', '.join(clashes)} on import, which the harness changes"
    for name, origin in plan["origins"].items():
        if name in sys.modules and name not in present and _origin(sys.modules[name]) != origin:
            return f"a library imports {name}, which the harness replaces"
    if threading.active_count() > threads:
        return "a library starts a thread on import"
    if registry != Registry():
        # Only a child knows the config, which decides each tool's mode.
        return "a library registers mocks or routes tools on import"
    # A bundle that cannot be read is left for each child to report.
    with contextlib.suppress(OSError):
        tls.build_contexts(plan["contexts"])
    return None


@contextlib.contextmanager
def _watching_environment(changed: dict[str, str | None]) -> Iterator[set[str]]:
    """Notes each variable that is read. The harness's values are in place meanwhile, so that
    reading all variables counts too, and native code, which cannot be watched, sees them."""
    original = {name: os.environ.get(name) for name in changed}
    read: set[str] = set()
    kind: Any = type(os.environ)
    get = kind.__getitem__

    def watched_get(environment: Any, name: str | bytes) -> Any:
        read.add(os.fsdecode(name))
        return get(environment, name)

    _set_variables(changed)
    kind.__getitem__ = watched_get
    try:
        yield read
    finally:
        kind.__getitem__ = get
        _set_variables(original)


def _set_variables(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def later_plan(first: PreloadPlan, now: PreloadPlan) -> PreloadPlan | None:
    """The plan as it is `now`, if a trial has loaded or built anything more."""
    before, after = ((plan["modules"], plan["schemas"], plan["contexts"]) for plan in (first, now))
    return now if after != before else None


def _is_basic(name: str, origin: str) -> bool:
    return _is_standard(name, origin) or _is_ours(name)


def _is_installed(origin: str) -> bool:
    return any(folder in origin for folder in _INSTALLED)


def _is_standard(name: str, origin: str) -> bool:
    built_in = origin in ("built-in", "frozen") or origin.startswith(os.path.dirname(os.__file__))
    return built_in and name.partition(".")[0] in sys.stdlib_module_names


def _is_ours(name: str) -> bool:
    return name.partition(".")[0] in ("plurai", __name__.partition(".")[0])


def _origin(module: object) -> str:
    if not issubclass(type(module), ModuleType):
        return _STUB
    # Not `module.__spec__`, which would make a lazy module load.
    spec = object.__getattribute__(module, "__dict__").get("__spec__")
    return _STUB if spec is None else str(spec.origin)


def search_roots(harness: Path) -> list[str]:
    """Where a harness finds the user's own modules."""
    return list(dict.fromkeys([str(harness.parent), str(harness.parent.parent), os.getcwd()]))


@functools.cache
def own_file_test(harness: Path) -> Callable[[str], bool]:
    """Tells the user's own files from libraries, Python's and ours, which may lie among them."""
    roots = tuple(os.path.join(root, "") for root in search_roots(harness))
    others = tuple(os.path.join(each, "") for each in (os.path.dirname(os.__file__), _OUR_FOLDER))
    return lambda file: (
        file.startswith(roots) and not (_is_installed(file) or file.startswith(others))
    )
