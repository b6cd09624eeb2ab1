"""Locks on a run folder. A lock is freed when its process ends, however it ends."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from plurai_observability.store.database import holds_run
from plurai_observability.util.errors import UsageError


def take_lock(path: Path) -> sqlite3.Connection | None:
    """Returns None if the lock is taken. Closing the returned connection frees the lock.

    SQLite's file locks work on every system, and between threads as well as processes.
    """
    connection = sqlite3.connect(path, timeout=0, isolation_level=None)
    try:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        connection.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            return None
        raise
    return connection


@contextmanager
def claim_folder(folder: Path, *, new: bool) -> Iterator[None]:
    """Keeps two commands from playing into one run."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = take_lock(folder / "run.lock")
    if lock is None:
        raise UsageError(f"Another run is writing {folder}. Wait for it, or name another --out.")
    with closing(lock):
        if new and holds_run(folder):
            raise UsageError(f"Another run has just been written to {folder}. Name another --out.")
        yield
