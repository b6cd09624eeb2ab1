"""Tells the runner which files the agent reads and writes, and which keys it loads.

From that the runner learns secrets that it could not see itself, and notices when the agent's code
or prompts change in mid-run. An audit hook sees these events however a library causes them.
"""

import os
import sys
from typing import Any

from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import FilesUsed, SecretsSeen
from plurai_observability.records.credentials import secrets_in

_WRITING = os.O_WRONLY | os.O_RDWR
_STARTS_A_PROCESS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork")
_EVENTS = frozenset({"open", "os.putenv", "os.rename", "os.remove", *_STARTS_A_PROCESS})
_LIBRARY_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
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
        self._notice = FilesUsed(op="files", read={}, written=[])

        def hook(event: str, args: tuple[Any, ...]) -> None:
            # Python calls this for every audited event, so the usual case must cost nothing more.
            if event in _EVENTS:
                try:
                    self._take(event, args)
                except (OSError, ValueError, TypeError):
                    return  # There is no such file, which is for the call itself to say.

        sys.addaudithook(hook)

    def import_ended(self) -> None:
        self._importing = False
        self._send()

    def _take(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "os.putenv":
            secrets = secrets_in({os.fsdecode(args[0]): os.fsdecode(args[1])})
            if secrets and os.getpid() == self._pid:
                self._channel.send(SecretsSeen(op="secrets", values=sorted(secrets)))
        elif event in _STARTS_A_PROCESS:
            # Libraries start processes on import, to ask about the machine.
            if not (self._importing or self._starts_processes):
                self._starts_processes = self._notice["starts_processes"] = True
        elif event == "open" and not args[2] & _WRITING:
            self._read(_users_file(args[0]))
        else:
            for path in map(_users_file, args[: 2 if event == "os.rename" else 1]):
                if path and path not in self._written:
                    self._written.add(path)
                    self._notice["written"].append(path)
        if not self._importing:
            self._send()

    def _read(self, path: str | None) -> None:
        if path is None or path in self._written:
            return
        if path.endswith(".pyc"):
            cache, name = os.path.split(path)
            path = os.path.join(os.path.dirname(cache), name.partition(".")[0] + ".py")
        status = os.stat(path)
        if self._reported.get(path) != (version := [status.st_mtime_ns, status.st_size]):
            self._reported[path] = self._notice["read"][path] = version

    def _send(self) -> None:
        notice = self._notice
        if notice["read"] or notice["written"] or "starts_processes" in notice:
            self._notice = FilesUsed(op="files", read={}, written=[])
            if os.getpid() == self._pid:
                self._channel.send(notice)


def _users_file(file: Any) -> str | None:
    if isinstance(file, int):
        # Only Linux names a descriptor's file. pydantic-settings opens mounted secrets this way.
        file = os.readlink(f"/proc/self/fd/{file}")
        if not file.startswith("/"):
            return None
    path: str = os.fsdecode(file)
    if path.startswith(_NOT_THE_USERS) or any(map(path.__contains__, _LIBRARY_FOLDERS)):
        return None
    # Python writes the compiled form of a module itself, through a draft with a longer name.
    return None if ".pyc." in path else os.path.abspath(path)
