"""Starts each child as a new interpreter, which works on any system."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from plurai_observability.runner.children.child import KILL, Child


@dataclass
class Launch:
    """What starting a child takes."""

    harness: Path
    environment: dict[str, str]
    scratch: str


async def spawn(launch: Launch, command: Sequence[str] = ()) -> Child:
    child = Child(launch.scratch)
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
    def __init__(self, child: Child) -> None:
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
