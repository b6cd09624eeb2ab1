"""Finds the files of a bench's `scenarios/` and `evals/` folders, subfolders included."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from plurai_observability.util.packed import PackedList

# Hidden files, and those that editors and Python leave behind.
_SKIPPED_PREFIXES = (".", "~", "__pycache__")


def files_under(folder: Path) -> Iterator[Path]:
    """A folder's own files first, and each in order of name. A linked folder is entered once."""
    entered = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in entered:
            folders.clear()
            continue
        entered.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(_SKIPPED_PREFIXES))
        yield from sorted(Path(parent, n) for n in names if not n.startswith(_SKIPPED_PREFIXES))


def id_of(file: Path, folder: Path) -> str:
    """Its path from `folder`, without the suffix."""
    return file.relative_to(folder).with_suffix("").as_posix()


def looks_like_a_set(data: Any) -> bool:
    """Tells a set, even one with mistakes, from other data that a subfolder may hold."""
    if isinstance(data, dict):
        return (
            "scenarios" in data
            or _holds_scenarios([data])
            or any(map(_holds_scenarios, data.values()))
        )
    return _holds_scenarios(data)


def _holds_scenarios(value: Any) -> bool:
    first = next(iter(value), None) if isinstance(value, list | PackedList) else None
    if not (isinstance(first, dict) and "id" in first):
        return False
    user = first.get("user")
    is_spoken = isinstance(user, dict) and not user.keys().isdisjoint(("script", "scripts", "goal"))
    return is_spoken or "evals" in first
