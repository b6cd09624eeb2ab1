"""Packs a Harness for an isolated Runtime, which must not see the file that it came from.

The user's own code travels by value: the Harness's class, its attributes, and only those
functions and globals that they use. Installed libraries travel by name.
"""

import base64
import io
import sys
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from plurai_observability.environments.agents import Agent
from plurai_observability.environments.apps.mcp import is_fastmcp
from plurai_observability.environments.apps.python import App, State
from plurai_observability.environments.built_in import is_built_in, vendor_harness
from plurai_observability.environments.content_hash import source_of
from plurai_observability.environments.definitions import Benchmark, Environment, Task, Verifier
from plurai_observability.environments.harnesses import Harness
from plurai_observability.environments.runtimes.mounts import OUR_PACKAGES, is_library
from plurai_observability.records.errors import UsageError
from plurai_observability.world.faults import error_text

_STAYS_OUTSIDE = (App, State, Environment, Task, Verifier, Benchmark, Agent)


def pack(harness: Harness) -> dict[str, Any]:
    """`pickle` is base64, and needs the modules in `imports`.

    `folder` is the Harness's own, if it has one, and `root` imports it.
    """
    own = _own_modules()
    folder = _own_folder(harness, own)
    try:
        try:
            packed = _dump(harness, list(own))
        except TypeError:
            if folder is None:
                raise
            # Its module holds a client or a lock, which importing it inside makes anew.
            packed = _dump(harness, [m for m, f in own.items() if not f.is_relative_to(folder)])
    except Exception as error:
        cause = str(error) if isinstance(error, UsageError) else error_text(error)
        raise UsageError(
            f"The Harness {harness.name!r} cannot be carried into an isolated Runtime: {cause}. "
            "Let it hold and use only plain data, and make clients and locks inside `run`."
        ) from None
    shown = vendor.installation() if (vendor := vendor_harness(harness.name)) else folder
    return {
        **packed,
        "folder": shown and str(shown),
        "root": folder and str(_import_root(harness, folder)),
    }


def _dump(harness: Harness, by_value: list[ModuleType]) -> dict[str, Any]:
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        (pickler := _Pickler(packed := io.BytesIO())).dump(harness)
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return {"pickle": base64.b64encode(packed.getvalue()).decode(), "imports": pickler.submodules()}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._libraries: set[str] = set()
        self._names: set[str] = set()

    def submodules(self) -> list[str]:
        """Such as `urllib.request`, which cloudpickle misses in a lambda or a comprehension."""
        return [
            name
            for name in list(sys.modules)
            for library in self._libraries
            if name.startswith(f"{library}.")
            and self._names.issuperset(name.removeprefix(f"{library}.").split("."))
        ]

    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:
            self._names.update(value.co_names)
        elif type(value) is ModuleType and is_library(vars(value).get("__file__") or ""):
            self._libraries.add(value.__name__)
        if _stays_outside(value):
            kind = value if isinstance(value, type) else type(value)
            raise UsageError(f"it refers to a {kind.__name__}, which must stay outside")
        return super().reducer_override(value)


def _stays_outside(value: object) -> bool:
    if issubclass(type(value), type):
        # Our own classes, which `from plural import *` brings along, hold nothing of a Task.
        ours = str(getattr(value, "__module__", "")).partition(".")[0] in OUR_PACKAGES
        return not ours and not {App, State}.isdisjoint(getattr(value, "__mro__", ()))
    return issubclass(type(value), _STAYS_OUTSIDE) or is_fastmcp(value)


def _own_modules() -> dict[ModuleType, Path]:
    return {
        module: Path(file).resolve()
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and module.__name__ == name
        and name.partition(".")[0] not in (*OUR_PACKAGES, "__main__")
        and (file := vars(module).get("__file__"))
        and not is_library(file)
    }


def _own_folder(harness: Harness, own: dict[ModuleType, Path]) -> Path | None:
    """None if the folder also holds the Environment's code, or is where the run started."""
    source = source_of(harness)
    if is_built_in(harness) or source is None or source not in own.values():
        return None
    private = [file for module, file in own.items() if any(map(_defines, vars(module).values()))]
    shared = any(path.is_relative_to(source.parent) for path in (*private, Path.cwd()))
    return None if shared else source.parent


def _defines(value: object) -> bool:
    items = value if type(value) in (list, tuple) else [value]
    return any(map(_stays_outside, items))  # type: ignore[call-overload]


def _import_root(harness: Harness, folder: Path) -> Path:
    package = sys.modules[type(harness).__module__].__package__
    return folder.parents[package.count(".")] if package else folder
