"""Shows other processes that this one is alive, through a file that it keeps locked.

The system frees the lock however the process ends. A process id would not do, since ids are used
again and differ between containers. Nor would `locks.py`, whose locks a fork confuses.
"""

import os
import sys
import weakref
from contextlib import suppress
from pathlib import Path


class Presence:
    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / name
        descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o644)
        self._close = weakref.finalize(self, os.close, descriptor)
        # Traces are still being sent while the interpreter exits.
        self._close.atexit = False
        _lock(descriptor)

    def end(self) -> None:
        self._close()
        with suppress(OSError):
            self._path.unlink()

    def disown(self) -> None:
        """For a forked child, which must not keep its parent's lock after the parent has died."""
        self._close()


def present_in(folder: Path) -> set[str]:
    """The names of those who are alive. The files of the others are deleted."""
    present = set()
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                _lock(descriptor)
            except OSError:
                present.add(path.name)
                continue
            finally:
                os.close(descriptor)
            path.unlink()
    return present


def _lock(descriptor: int) -> None:
    """Raises `OSError` if another descriptor holds the lock."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
