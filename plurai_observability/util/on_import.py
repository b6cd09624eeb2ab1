"""Runs code when a module is imported, so that a library which is never used costs nothing."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_before: dict[str, list[Callable[[], None]]] = {}
_after: dict[str, list[Callable[[Any], None]]] = {}
_after_each: list[tuple[Callable[[str], bool], Callable[[], object]]] = []


def before_import(name: str, callback: Callable[[], None]) -> None:
    """Calls back once, just before the module is first looked for, or now if it is loaded."""
    if name in sys.modules:
        callback()
    else:
        _before.setdefault(name, []).append(callback)
        _install()


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    """Calls back once with the module, as soon as its code has run, or now if it has.

    A stub that a harness has put in the module's place is passed over.
    """
    module = sys.modules.get(name)
    if isinstance(module, ModuleType) and module.__spec__ is not None:
        callback(module)
    else:
        _after.setdefault(name, []).append(callback)
        _install()


def after_each_import(wanted: Callable[[str], bool], callback: Callable[[], object]) -> None:
    """Calls back after every later import of a module whose file is wanted."""
    _after_each.append((wanted, callback))
    _install()


def _install() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    """Finds nothing itself. It asks the other finders, and wraps the loader that they give."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for callback in _before.pop(name, ()):
            callback()
        if name not in _after and not _after_each:
            return None
        others = (finder for finder in sys.meta_path if finder is not _Finder)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return spec
        if name in _after or any(wanted(spec.origin or "") for wanted, _ in _after_each):
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        # Tools that read a package's files expect to find its real loader.
        module.__loader__ = module.__spec__.loader = self._loader
        name, origin = module.__spec__.name, module.__spec__.origin or ""
        self._loader.exec_module(module)
        for callback in _after.pop(name, ()):
            callback(module)
        for wanted, on_import in _after_each:
            if wanted(origin):
                on_import()
