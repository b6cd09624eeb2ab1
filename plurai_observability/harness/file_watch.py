"""Tells the runner which files the agent reads and writes, and which variables it sets.

From that the runner learns secrets that it could not see itself, and notices when the agent's code
or prompts change in mid-run. A few functions of the standard library are wrapped for this. An audit
hook would see more, but Python calls it for every `id()`, which doubles the cost of a deep copy.
"""

import builtins
import io
import os
import re
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import MethodType
from typing import Any

from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import FilesUsed
from plurai_observability.util.on_import import after_import

_LIBRARY_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_INSTALLED_PACKAGE = re.compile(r".*[/\\](site|dist)-packages[/\\][^/\\]+")
_NOT_THE_USERS = (
    *("/proc/", "/sys/", "/dev/"),
    os.path.join(os.path.dirname(os.__file__), ""),
    os.path.join(os.path.dirname(os.path.dirname(__file__)), ""),
)


class FileWatch:
    """Gathers what the harness's import does into one notice, and then reports each use at once."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._pid = os.getpid()
        self._importing = True
        self._reported: dict[str, list[int]] = {}
        self._written: set[str] = set()
        self._starts_processes = False
        self._notice = FilesUsed(op="files", read={}, written=[], variables=[])
        builtins.open = io.open = _Watched(io.open, self._opened)
        self._watch_os(("rename", "replace", "remove", "unlink"), self._wrote)
        self._watch_os(("putenv",), self._set_variable)
        self._watch_os(("system",), self._started_process)
        _watch_method(SourceFileLoader, "get_code", self._imported)
        after_import("subprocess", self._watch_subprocess)

    def import_ended(self) -> None:
        self._importing = False
        self._send()

    def _watch_os(self, names: tuple[str, ...], note: Callable[..., None]) -> None:
        for name in names:
            setattr(os, name, watched := _Watched(getattr(os, name), note))
            if watched.__wrapped__ in os.supports_dir_fd:
                os.supports_dir_fd.add(watched)

    def _watch_subprocess(self, subprocess: Any) -> None:
        _watch_method(subprocess.Popen, "__init__", self._started_process)

    def _opened(self, file: Any, mode: str = "r", *_: object, **__: object) -> None:
        if mode.strip("rbt"):
            self._wrote(file)
        else:
            self._read(file)

    def _imported(self, loader: SourceFileLoader, *_: object) -> None:
        """Of an installed library, only the top-level package is reported."""
        if (package := _INSTALLED_PACKAGE.match(loader.path)) is None:
            self._read(loader.path)
        elif package[0] not in self._reported:
            self._reported[package[0]] = self._notice["read"][package[0]] = []
            self._send()

    def _read(self, file: Any) -> None:
        if (path := _users_file(file)) and path not in self._written:
            status = os.stat(path)
            if self._reported.get(path) != (version := [status.st_mtime_ns, status.st_size]):
                self._reported[path] = self._notice["read"][path] = version
                self._send()

    def _wrote(self, *files: Any, **folders: object) -> None:
        # With a folder's descriptor, the names are not relative to the working folder.
        for path in map(_users_file, () if any(folders.values()) else files):
            if path and path not in self._written:
                self._written.add(path)
                self._notice["written"].append(path)
        self._send()

    def _set_variable(self, name: bytes | str, value: bytes | str) -> None:
        self._notice["variables"].append([os.fsdecode(name), os.fsdecode(value)])
        self._send()

    def _started_process(self, *_: object, **__: object) -> None:
        # A library may start one on import, to ask about the machine. That writes no file.
        if not self._importing and not self._starts_processes:
            self._starts_processes = self._notice["starts_processes"] = True
            self._send()

    def _send(self) -> None:
        notice = self._notice
        if not self._importing and any(value for name, value in notice.items() if name != "op"):
            self._notice = FilesUsed(op="files", read={}, written=[], variables=[])
            if os.getpid() == self._pid:
                self._channel.send(notice)


class _Watched:
    """Notes a call and then makes it. Like a built-in function, it never becomes a method."""

    def __init__(self, function: Callable[..., Any], note: Callable[..., None]) -> None:
        self.__wrapped__ = function
        self.__module__, self.__name__ = function.__module__, function.__name__
        self.__qualname__ = function.__qualname__
        self._note = note

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:  # noqa: SIM105
            self._note(*args, **kwargs)
        except (OSError, ValueError, TypeError, AttributeError):
            pass  # The arguments are wrong, which is for the call itself to say.
        try:
            return self.__wrapped__(*args, **kwargs)
        except BaseException as error:
            # The agent's traceback reads as it would without this frame.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        """A process that unpickles it gets the real function."""
        from pkgutil import resolve_name

        return resolve_name, (f"{self.__module__}:{self.__name__}",)


def _watch_method(kind: type, name: str, note: Callable[..., None]) -> None:
    setattr(kind, name, _WatchedMethod(getattr(kind, name), note))


class _WatchedMethod(_Watched):
    def __get__(self, instance: object, kind: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)


def service_files(command: Sequence[str], folder: Path) -> FilesUsed:
    """Stands for what a service reads, which cannot be watched: its folder and its command's files.

    A folder's name ends in a separator.
    """
    read: dict[str, list[int]] = {os.path.join(os.path.abspath(folder), ""): []}
    for word in command:
        path = _users_file(folder / word.rpartition("=")[2])
        if path and os.path.isfile(path):
            status = os.stat(path)
            read[path] = [status.st_mtime_ns, status.st_size]
    return FilesUsed(op="files", read=read, written=[], variables=[])


def _users_file(file: Any) -> str | None:
    if isinstance(file, int):
        # Only Linux names a descriptor's file. pydantic-settings opens mounted secrets this way.
        file = os.readlink(f"/proc/self/fd/{file}")
        if not file.startswith("/"):
            return None
    path = os.path.abspath(os.fsdecode(file))
    is_library = path.startswith(_NOT_THE_USERS) or any(map(path.__contains__, _LIBRARY_FOLDERS))
    return None if is_library else path
