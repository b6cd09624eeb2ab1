"""The runner's end of one child, however it was started."""

import asyncio
import os
import signal
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from plurai_observability.process.channel import encode
from plurai_observability.process.frames import Frame
from plurai_observability.util.json import loads

MAX_FRAME_BYTES = 512 * 2**20
_LOG_END_BYTES = 2**20
_READ_BYTES = 2**16
_EXIT_SECONDS = 2.0
# An exit and the end of the channel come separately; a stray process can hold back either.
_SETTLE_SECONDS = 1.0

KILL = getattr(signal, "SIGKILL", signal.SIGTERM)
_SHOW_STACK = getattr(signal, "SIGUSR2", KILL)


class ChildGone(Exception):
    """The child ended with a request unanswered. `ours` says that this was not its own doing."""

    def __init__(self, message: str, *, ours: bool = False) -> None:
        super().__init__(message)
        self.ours = ours


class ChildHandle(asyncio.Protocol):
    """The runner's end of one child. It is always in one of four states.

    - Idle: no request is pending, and `request` may be called.
    - Asked: one request awaits its answer. It stays so after a timeout, and must then be closed.
    - Ahead (`goes_on`): the child is playing a turn that the runner has yet to ask for. Its frames
      stay unread until then, so that each is credited to the right turn.
    - Gone: the process or its channel has ended, and every request raises `ChildGone`.

    A launcher sets `send_signal` and calls `exited`. A transport calls the Protocol methods.
    """

    send_signal: Callable[[int], None]

    def __init__(self, scratch: str) -> None:
        self.listener: Callable[[Frame], None] = lambda frame: None
        """Gets the frames that are not answers."""
        self.on_tool_request: Callable[[ChildHandle, Frame], None] = lambda child, frame: None
        """Gets each `play_tool`, and answers it with `send`."""
        self.on_environment: Callable[[Frame], None] = lambda frame: None
        """Gets each notice about the process itself, whoever is listening at the time."""
        self.label = "The agent's process"
        """What messages call this process."""
        self.pid: int | None = None
        self.log = tempfile.TemporaryFile("a+b", buffering=0, dir=scratch)  # noqa: SIM115
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.WriteTransport | None = None
        self._received = bytearray()
        self._unread: deque[bytearray] = deque()
        self.goes_on = False
        self._answer: asyncio.Future[Frame] | None = None
        self._exit: asyncio.Future[ChildGone] = self._loop.create_future()
        self._channel_ended = False
        self._gone: ChildGone | None = None
        self._settling: asyncio.TimerHandle | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._deadline: float | None = None

    @property
    def idle(self) -> bool:
        ended = self._gone or self._channel_ended or self._exit.done()
        return self._answer is None and not (self.goes_on or ended)

    async def request(self, frame: Frame, timeout: float) -> Frame:
        """The child's `done` or `raised`. Raises ChildGone, or TimeoutError.

        A child that `goes_on` has the frame already.
        """
        if self._gone and not self.goes_on:
            raise self._gone
        answer = self._answer = self._loop.create_future()
        if self.goes_on:
            self.goes_on = False
            self._read()
            if self._gone:
                self.fail(self._gone)
        else:
            self.send(frame)
        self.allow(timeout)
        try:
            reply: Frame = await answer
        except TimeoutError:
            self.send_signal(_SHOW_STACK)
            await asyncio.wait([self._exit], timeout=_SETTLE_SECONDS)
            raise
        finally:
            self._deadline = None
        self._answer = None
        return reply

    def send(self, frame: Frame) -> None:
        assert self._transport is not None
        self._transport.write(encode(frame))

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """The time within does not count against the pending request."""
        pending, deadline, stopped_at = self._answer, self._deadline, self._loop.time()
        self._deadline = None
        try:
            yield
        finally:
            if deadline is not None and pending is not None and not pending.done():
                self.allow(deadline - stopped_at)

    def allow(self, seconds: float) -> None:
        """Gives the pending request this long from now."""
        self._deadline = deadline = self._loop.time() + seconds
        # One timer serves many requests: a new one for each is a tenth of the runner's work.
        if self._timer is None or deadline < self._timer.when():
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(deadline, self._check_deadline)

    def take_log(self) -> str:
        """What the child has printed since the last call; of a flood, the start and the end."""
        size = os.fstat(self.log.fileno()).st_size
        if not size:
            return ""
        self.log.seek(0)
        if size > 2 * _LOG_END_BYTES:
            text = self.log.read(_LOG_END_BYTES) + b"\n[cut: %d bytes in all]\n" % size
            self.log.seek(size - _LOG_END_BYTES)
            text += self.log.read(_LOG_END_BYTES)
        else:
            text = self.log.read(size)
        self.log.truncate(0)
        return text.decode(errors="backslashreplace")

    async def close(self) -> None:
        """An idle child gets a moment for its clean-ups. Then its whole process group is killed."""
        patience = _EXIT_SECONDS if self.idle else 0
        if self._transport and not self._transport.is_closing():
            self._transport.abort()
        timer = self._loop.call_later(patience, self._kill)
        try:
            await asyncio.shield(self._exit)
        finally:
            timer.cancel()
            if self._timer:
                self._timer.cancel()
            self._kill()
            self.log.close()

    def exited(self, code: int) -> None:
        self.lost(ChildGone(f"{self.label} {_how_it_ended(code)}."))

    def lost(self, cause: ChildGone) -> None:
        if not self._exit.done():
            self._exit.set_result(cause)
            self._settle()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        self._transport = transport
        # Each read allocates this much first, and asyncio's 256 KB takes a fresh mapping.
        vars(transport)["max_size"] = _READ_BYTES

    def connection_lost(self, exc: Exception | None) -> None:
        self._channel_ended = True
        self._settle()

    def data_received(self, data: bytes) -> None:
        if self._gone:
            return
        self._received += data
        if b"\n" in data:
            *lines, self._received = self._received.split(b"\n")
            self._unread += lines
            self._read()
        elif len(self._received) > MAX_FRAME_BYTES:
            self._break(f"A turn or tool result is over {MAX_FRAME_BYTES >> 20} MB. Return less.")

    def _read(self) -> None:
        try:
            while self._unread and not self.goes_on:
                self._take(loads(self._unread.popleft()))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            self._unread.clear()
            self._break("Something other than the child wrote to its private channel.")

    def _take(self, frame: Frame) -> None:
        if frame["op"] == "play_tool":
            self.on_tool_request(self, frame)
        elif frame["op"] in ("secrets", "files", "loaded_later"):
            self.on_environment(frame)
        elif frame["op"] not in ("done", "raised"):
            self.listener(frame)
        elif self._answer and not self._answer.done():
            self.goes_on = "goes_on" in frame
            self._answer.set_result(frame)

    def _check_deadline(self) -> None:
        assert self._timer is not None
        fired_at, self._timer = self._timer.when(), None
        if self._deadline is None:
            return
        if self._deadline > fired_at:
            self._timer = self._loop.call_at(self._deadline, self._check_deadline)
        else:
            self.fail(TimeoutError())

    def _settle(self) -> None:
        if self._settling:
            self._settling.cancel()
        if self._channel_ended and self._exit.done():
            self._give_up()
        else:
            self._settling = self._loop.call_later(_SETTLE_SECONDS, self._give_up)

    def _give_up(self) -> None:
        closed = ChildGone(f"{self.label} closed its channel to the runner.")
        self._gone = self._gone or (self._exit.result() if self._exit.done() else closed)
        self.fail(self._gone)

    def _break(self, message: str) -> None:
        self._received.clear()
        self._gone = ChildGone(message, ours=True)
        self.fail(self._gone)

    def fail(self, error: Exception) -> None:
        """Has the pending request raise `error`."""
        if self._answer and not self._answer.done():
            self._answer.set_exception(error)

    def _kill(self) -> None:
        if not self._exit.done():
            self.send_signal(KILL)


def _how_it_ended(code: int) -> str:
    if code < 0 and sys.platform != "win32":
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        return f"was killed by {name}"
    return f"exited with code {code}"
