"""Fingerprints a Harness, and packs it for a Runtime that must not see the file it came from.

The user's own code travels by value: the Harness's class, its attributes, and only those
functions and globals that they use. Installed libraries travel by name.
"""

import base64
import hashlib
import io
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from plurai_observability.environments.agent.built_in import is_built_in, vendor_harness
from plurai_observability.environments.agent.harnesses import Harness
from plurai_observability.environments.apps.mcp import is_fastmcp
from plurai_observability.environments.apps.python import App, State
from plurai_observability.environments.definitions import (
    Agent,
    Benchmark,
    Environment,
    Task,
    Verifier,
)
from plurai_observability.environments.frames import PackedHarness
from plurai_observability.environments.runtimes.mounts import OUR_PACKAGES, is_library
from plurai_observability.mocks.errors import error_text
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_json, to_jsonable

MAX_FILES = 10_000
MAX_MEGABYTES = 200
_GENERATED = ("__pycache__", "node_modules", "model_cache")
# A folder that holds one of these is a run or a virtual environment.
_MARKERS = ("run.sqlite", "pyvenv.cfg")
# These may hold a Task's answer, so a packed Harness must not refer to one.
_STAYS_OUTSIDE = (App, State, Environment, Task, Verifier, Benchmark, Agent)


def source_of(harness: Harness) -> Path | None:
    file = getattr(sys.modules.get(type(harness).__module__), "__file__", None)
    return Path(file).resolve() if file else None


def content_hash(harness: Harness) -> tuple[str, bool]:
    """The hash, and whether it covers the whole folder rather than the Harness's file alone."""
    settings = {
        name: getattr(harness, name) for name in ("name", "capabilities", "instructions")
    } | vars(harness)
    described = to_json([type(harness).__qualname__, to_jsonable(dict(sorted(settings.items())))])
    # An object's address differs from one process to the next.
    digest = hashlib.sha256(re.sub(r" at 0x[0-9a-fA-F]+", "", described).encode())
    if (source := source_of(harness)) is None:
        return f"sha256:{digest.hexdigest()}", True
    files = _bounded(_files(source.parent))
    for file in files or [source]:
        with file.open("rb") as content:
            found = hashlib.file_digest(content, "sha256").hexdigest()
        digest.update(to_json([file.relative_to(source.parent).as_posix(), found]).encode())
    return f"sha256:{digest.hexdigest()}", files is not None


def _files(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name in _GENERATED)
            and not any(os.path.exists(Path(folder, name, marker)) for marker in _MARKERS)
        )
        for name in sorted(names):
            file = Path(folder, name)
            if not name.startswith(".") and os.path.isfile(file) and os.access(file, os.R_OK):
                yield file


def _bounded(files: Iterator[Path]) -> list[Path] | None:
    listed, size = [], 0
    for file in files:
        listed.append(file)
        size += file.stat().st_size
        if len(listed) > MAX_FILES or size > MAX_MEGABYTES * 2**20:
            return None
    return listed


def pack(harness: Harness) -> PackedHarness:
    """Raises UsageError if the Harness holds something that cannot or must not be carried in."""
    own = _own_modules()
    folder = _own_folder(harness, own)
    try:
        try:
            pickled, imports = _dump(harness, list(own))
        except TypeError:
            if folder is None:
                raise
            # Its module holds a client or a lock, which importing it inside makes anew.
            pickled, imports = _dump(
                harness, [m for m, f in own.items() if not f.is_relative_to(folder)]
            )
    except Exception as error:
        cause = str(error) if isinstance(error, UsageError) else error_text(error)
        raise UsageError(
            f"The Harness {harness.name!r} cannot be carried into an isolated Runtime: {cause}. "
            "Let it hold and use only plain data, and make clients and locks inside `run`."
        ) from None
    shown = vendor.installation() if (vendor := vendor_harness(harness.name)) else folder
    return PackedHarness(
        pickle=pickled,
        imports=imports,
        folder=str(shown) if shown else None,
        root=str(_import_root(harness, folder)) if folder else None,
    )


def _dump(harness: Harness, by_value: list[ModuleType]) -> tuple[str, list[str]]:
    """The pickle as base64, and the modules to import before it is loaded."""
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        (pickler := _Pickler(packed := io.BytesIO())).dump(harness)
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return base64.b64encode(packed.getvalue()).decode(), pickler.submodules()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._libraries: set[str] = set()
        self._names: set[str] = set()

    def submodules(self) -> list[str]:
        """The libraries' submodules that the pickled code uses, such as `urllib.request`.

        cloudpickle misses one that is used only in a lambda or a comprehension.
        """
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
    """The Harness's folder, if a Runtime may show it.

    It may not if the folder also holds the Environment's code or the working directory.
    """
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
