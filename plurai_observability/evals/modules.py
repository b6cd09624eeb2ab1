"""Imports a bench's Python evals under a name of their own, so that two benches never mix."""

import builtins
import hashlib
import inspect
import itertools
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from plurai_observability.util.json import escape_surrogates
from plurai_observability.util.wording import suggest

T = TypeVar("T")
TIMEOUT_SECONDS = 60.0
"""For importing an eval's module, and for each call."""
_numbers = itertools.count(1)


def in_background(work: Callable[[], T]) -> Future[T]:
    """Runs `work` on a thread that, unlike an executor's, cannot keep the process from ending."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="plurai-eval", daemon=True).start()
    return future


class EvalModules:
    """Also the import system's finder for this bench's private package."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._package = f"_plurai_bench_{next(_numbers)}"
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._sources: dict[str, str] = {}
        self._modules: dict[str, ModuleType | str] = {}
        self._mistakes: dict[tuple[str, ...], str | None] = {}

    def function(self, reference: str) -> Callable[..., Any]:
        """For a reference in which `mistake` found none."""
        module, _, name = reference.partition(":")
        function: Callable[..., Any] = getattr(self._modules[module], name)
        return function

    def mistake(self, reference: str, argument_names: Sequence[str]) -> str | None:
        """Why `module:function` cannot be called with a trial and these arguments."""
        key = (reference, *argument_names)
        if key not in self._mistakes:
            self._mistakes[key] = self._find_mistake(reference, argument_names)
        return self._mistakes[key]

    def digests(self) -> dict[str, str]:
        """Of each of the user's modules that has been imported so far."""
        return dict(sorted(self._sources.items()))

    def explain(self, error: BaseException) -> str:
        """An exception in a line, with the last place in the bench that it passed."""
        text = traceback.format_exception_only(error)[-1].strip().replace(f"{self._package}.", "")
        places = [
            f" ({Path(frame.filename).name}, line {frame.lineno})"
            for frame in traceback.extract_tb(error.__traceback__)
            if Path(frame.filename).is_relative_to(self._folder)
        ]
        if isinstance(error, SyntaxError) and error.filename:
            places.append(f" ({Path(error.filename).name}, line {error.lineno})")
        return escape_surrogates(text[:500] + "".join(places[-1:]))

    def _find_mistake(self, reference: str, argument_names: Sequence[str]) -> str | None:
        module_name, _, name = reference.partition(":")
        parts = module_name.split(".")
        if not name.isidentifier() or not all(parts) or parts[-1] == "py" or "/" in module_name:
            return f"{reference!r} is not module:function. For checks.py, write checks:my_check."
        if module_name not in self._modules:
            self._modules[module_name] = self._load(module_name)
        module = self._modules[module_name]
        if isinstance(module, str):
            return module
        if not callable(function := getattr(module, name, None)):
            known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            return f"{module_name} has no function {name!r}. {suggest(name, known)}"
        try:
            inspect.signature(function).bind(None, **dict.fromkeys(argument_names))
        except (TypeError, ValueError) as error:
            return f"{name} is called as {name}(trial, **args): {error}. Change it, or the args."
        return None

    def _load(self, name: str) -> ModuleType | str:
        """The module, or why it could not be had."""
        path = self._folder.joinpath(*name.split("."))
        if not (path.with_suffix(".py").is_file() or (path / "__init__.py").is_file()):
            return f"there is no {path.with_suffix('.py')}. Put the module in the bench folder."
        if self._package not in sys.modules:
            spec = ModuleSpec(self._package, None, is_package=True)
            # The same folders that the harness can import from.
            folders = (self._folder, self._folder.parent, Path.cwd())
            spec.submodule_search_locations = [str(folder) for folder in folders]
            sys.modules[self._package] = module_from_spec(spec)
            sys.meta_path.insert(0, self)
            PathFinder.invalidate_caches()
        loading = in_background(lambda: import_module(f"{self._package}.{name}"))
        try:
            error = loading.exception(TIMEOUT_SECONDS)
        except TimeoutError:
            return f"importing {name} took over {TIMEOUT_SECONDS:g} s. Move slow work out of it."
        return f"importing {name} failed: {self.explain(error)}." if error else loading.result()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(f"{self._package}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self._builtins, self._sources)
        return spec

    def _import(
        self, name: str, scope: Any = None, names: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """`import` within an eval's module, where a neighbour's name means this bench's."""
        top = name.partition(".")[0]
        if level:
            return builtins.__import__(name, scope, names, fromlist, level)
        if not (
            (self._folder / f"{top}.py").exists() or (self._folder / top / "__init__.py").exists()
        ):
            try:
                return builtins.__import__(name, scope, names, fromlist)
            except ModuleNotFoundError as error:
                if error.name != top:
                    raise
        module = builtins.__import__(f"{self._package}.{name}", scope, names, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]


class _Loader(SourceFileLoader):
    """Runs the source, never cached bytecode, so that the digest is of the code that runs."""

    def __init__(
        self, name: str, path: str, own_builtins: dict[str, Any], digests: dict[str, str]
    ) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins
        self._digests = digests

    def exec_module(self, module: ModuleType) -> None:
        source = self.get_data(self.path)
        self._digests[self.name.partition(".")[2]] = hashlib.sha256(source).hexdigest()
        vars(module)["__builtins__"] = self._builtins
        exec(compile(source, self.path, "exec", dont_inherit=True, optimize=0), vars(module))
