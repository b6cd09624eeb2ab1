"""Starts children: by asking the fork server on Linux, and as new interpreters elsewhere."""

import asyncio
import contextlib
import itertools
import os
import socket
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from plurai_observability.process.channel import encode
from plurai_observability.process.frames import (
    ForkServerNotice,
    ForkServerRequest,
    PreloadPlan,
)
from plurai_observability.process.handle import KILL, ChildGone, ChildHandle
from plurai_observability.util.json import loads


@dataclass
class Launch:
    """What starting a child takes."""

    harness: Path
    environment: dict[str, str]
    scratch: str
    program: str
    """What the children run, as `module:Class`."""


async def spawn(launch: Launch, command: Sequence[str] = ()) -> ChildHandle:
    child = ChildHandle(launch.scratch)
    try:
        await asyncio.get_running_loop().subprocess_exec(
            lambda: _Process(child),
            *(command or (sys.executable, "-P", "-m", "plurai.child", str(launch.harness))),
            stderr=child.log,
            env=launch.environment,
            start_new_session=True,
        )
    except BaseException:
        child.log.close()
        raise
    return child


class _Process(asyncio.SubprocessProtocol):
    def __init__(self, child: ChildHandle) -> None:
        self._child = child

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._child.send_signal = self._send_signal
        self._child.connection_made(cast(Any, self._process.get_pipe_transport(0)))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._child.data_received(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._child.connection_lost(exc)

    def process_exited(self) -> None:
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.get_pid(), KILL)
        self._child.exited(self._process.get_returncode() or 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._process.close()

    def _send_signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._process.get_pid(), number)


_MAX_PACKET_BYTES = 65536
_QUIT_SECONDS = 5
_PRELOAD_SECONDS = 120

_Passed = socket.socket | IO[bytes]


class ForkServerHandle:
    """The runner's end of the fork server. Once `alive` is False it stays so."""

    def __init__(self, launch: Launch) -> None:
        self.alive = True
        self._scratch = launch.scratch
        self._loop = asyncio.get_running_loop()
        self._children: dict[int, ChildHandle] = {}
        self._numbers = itertools.count()
        self._worlds: set[str] = set()
        self._preloaded: asyncio.Future[str | None] = self._loop.create_future()
        # Queued, since the fork server may be importing while hundreds of requests are made.
        self._outbox: deque[tuple[bytes, list[_Passed]]] = deque()
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        module = "plurai_observability.process.forkserver"
        with theirs:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    module,
                    launch.harness,
                    launch.scratch,
                    launch.program,
                ],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=launch.environment,
                start_new_session=True,
            )
        self._control.setblocking(False)
        self._loop.add_reader(self._control, self._receive)

    async def fork(self, shared_world: str | None = None) -> ChildHandle:
        if shared_world and shared_world not in self._worlds:
            self._worlds.add(shared_world)
            self._send({"op": "load_world", "path": shared_world})
        child, number = ChildHandle(self._scratch), next(self._numbers)
        child.send_signal = lambda sent: self._send(
            {"op": "signal", "number": number, "signal": sent}
        )
        ours, theirs = socket.socketpair()
        self._children[number] = child
        log = open(os.dup(child.log.fileno()), "rb", buffering=0)  # noqa: SIM115
        self._send({"op": "fork", "number": number}, theirs, log)
        try:
            await self._loop.create_unix_connection(lambda: child, sock=ours)
        except BaseException:
            child.log.close()
            raise
        return child

    async def preload(self, plan: PreloadPlan) -> str | None:
        """Why this fork server cannot be used after all, if so."""
        if not self.alive:
            return "the process that forks the children was killed"
        file = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
        file.write(encode(plan))
        file.seek(0)
        self._preloaded = self._loop.create_future()
        self._send({"op": "preload"}, file)
        done, _ = await asyncio.wait([self._preloaded], timeout=_PRELOAD_SECONDS)
        if not done:
            self._process.kill()
            return "importing the libraries did not finish"
        return self._preloaded.result()

    def close(self) -> None:
        """Ends the fork server, which first kills whatever children remain."""
        self._send({"op": "quit"})
        self._disconnect()
        try:
            self._process.wait(_QUIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        if self._process.returncode:
            self._abandon_children()

    def _send(self, request: ForkServerRequest, *passed: _Passed) -> None:
        """Takes over `passed`, and closes them once the fork server has its copies."""
        self._outbox.append((encode(request), list(passed)))
        if len(self._outbox) == 1 and not self._flush():
            self._loop.add_writer(self._control, self._resume_sending)

    def _resume_sending(self) -> None:
        if self._flush():
            self._loop.remove_writer(self._control)

    def _flush(self) -> bool:
        while self._outbox:
            packet, passed = self._outbox[0]
            try:
                if self.alive:
                    socket.send_fds(self._control, [packet], [file.fileno() for file in passed])
            except BlockingIOError:
                return False
            except ConnectionError:
                pass  # The fork server has died, which `_receive` is about to learn.
            self._outbox.popleft()
            for file in passed:
                file.close()
        return True

    def _receive(self) -> None:
        try:
            packet = self._control.recv(_MAX_PACKET_BYTES)
        except BlockingIOError:
            return
        except ConnectionError:
            packet = b""
        if not packet:
            self._disconnect()
            self._abandon_children()
            return
        notice: ForkServerNotice = loads(packet)
        if notice["op"] == "preloaded":
            self._preloaded.set_result(notice["refusal"])
        elif notice["op"] == "exited":
            self._children.pop(notice["number"]).exited(notice["code"])
        else:
            message = f"No process could be started: {notice['reason']}. Lower --concurrency."
            self._children.pop(notice["number"]).lost(ChildGone(message, ours=True))

    def _disconnect(self) -> None:
        if self.alive:
            self.alive = False
            self._loop.remove_reader(self._control)
            self._loop.remove_writer(self._control)
            self._control.close()
            self._flush()
        if not self._preloaded.done():
            self._preloaded.set_result("importing the libraries ended the process")

    def _abandon_children(self) -> None:
        while self._children:
            _, child = self._children.popitem()
            if child.pid:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, KILL)
            child.lost(ChildGone("The process that forks the children was killed.", ours=True))
