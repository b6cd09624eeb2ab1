"""Writes a report where the user asked for it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from plurai_observability.store.database import FILE_NAME
from plurai_observability.util.errors import UsageError


def check_writable(path: Path, flag: str) -> None:
    """Refuses a bad path before long work begins. Any file that is there stays as it was."""
    existed = os.path.lexists(path)
    with _explained(path, flag):
        path.open("a").close()
        if not existed:
            path.unlink()


def write_report(path: Path, parts: Iterable[str], flag: str) -> None:
    with _explained(path, flag), path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(parts)


@contextmanager
def _explained(path: Path, flag: str) -> Iterator[None]:
    if path.name == FILE_NAME:
        raise UsageError(f"{path} is where a run is stored. Name another file with {flag}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}. Name a file that can be written with {flag}."
        ) from error
