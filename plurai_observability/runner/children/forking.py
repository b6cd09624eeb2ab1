"""The runner's end of the template process, which forks children on Linux."""

import asyncio
import contextlib
import itertools
import os
import socket
import subprocess
import sys
import tempfile
from collections import deque
from typing import IO, Any

from plurai_observability.harness.channel import Frame, encode
from plurai_observability.records.wire import loads
from plurai_observability.runner.children.child import KILL, Child, ChildGone
from plurai_observability.runner.children.spawning import Launch

_MAX_PACKET_BYTES = 65536
_QUIT_SECONDS = 5
_PRELOAD_SECONDS = 120

_Passed = socket.socket | IO[bytes]


class Template:
    def __init__(self, launch: Launch) -> None:
        self.alive = True
        self._scratch = launch.scratch
        self._loop = asyncio.get_running_loop()
        self._children: dict[int, Child] = {}
        self._numbers = itertools.count()
        self._worlds: set[str] = set()
        self._preloaded: asyncio.Future[str | None] = self._loop.create_future()
        # Queued, since the template may be importing while hundreds of requests are made.
        self._outbox: deque[tuple[bytes, list[_Passed]]] = deque()
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        module = "plurai_observability.harness.template"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, launch.harness, launch.scratch],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=launch.environment,
                start_new_session=True,
            )
        self._control.setblocking(False)
        self._loop.add_reader(self._control, self._receive)

    async def fork(self, shared_world: str | None = None) -> Child:
        if shared_world and shared_world not in self._worlds:
            self._worlds.add(shared_world)
            self._send({"op": "load_world", "path": shared_world})
        child, number = Child(self._scratch), next(self._numbers)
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

    async def preload(self, plan: dict[str, Any]) -> str | None:
        """Why this template cannot be used after all, if so."""
        file = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
        file.write(encode(plan))
        file.seek(0)
        self._send({"op": "preload"}, file)
        done, _ = await asyncio.wait([self._preloaded], timeout=_PRELOAD_SECONDS)
        if not done:
            self._process.kill()
            return "importing the libraries did not finish"
        return self._preloaded.result()

    def close(self) -> None:
        """Ends the template, which first kills whatever children remain."""
        self._send({"op": "quit"})
        self._disconnect()
        try:
            self._process.wait(_QUIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        if self._process.returncode:
            self._abandon_children()

    def _send(self, request: Frame, *passed: _Passed) -> None:
        """Takes over `passed`, and closes them once the template has its copies."""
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
                pass  # The template has died, which `_receive` is about to learn.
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
        notice = loads(packet)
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
