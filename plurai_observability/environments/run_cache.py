"""Lets a run do slow work once, although each trial imports the Benchmark's file anew.

The child that inspects the file stores each result in a folder, which the runner names to every
later child and deletes at the end. Outside a run nothing is stored.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from plurai_observability.records.trials import stable_id
from plurai_observability.util.json import dumps, loads

T = TypeVar("T")

_folder: Path | None = None
_is_writer = False
_remembered: dict[str, object] = {}


def create() -> str:
    """Makes this process the one that stores results, and returns the folder."""
    global _folder, _is_writer
    # A child's temporary folder belongs to its run.
    _folder, _is_writer = Path(tempfile.mkdtemp(prefix="cache-")), True
    return str(_folder)


def use(folder: str) -> None:
    global _folder
    _folder = Path(folder)


def once_per_run(key: object, compute: Callable[[], T]) -> T:
    """What `compute` returns, which must be JSON data. Callers share it, so none may change it."""
    if _folder is None:
        return compute()
    name = stable_id(key)
    if name not in _remembered:
        file = _folder / name
        if file.exists():
            _remembered[name] = loads(file.read_bytes())
        else:
            _remembered[name] = compute()
            if _is_writer:
                file.write_bytes(dumps(_remembered[name]))
    return cast(T, _remembered[name])
