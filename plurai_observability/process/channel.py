"""The child's end of its private channel to the runner. `frames.py` says what crosses it."""

import os
import threading

from plurai_observability.process.frames import Frame
from plurai_observability.util.json import dumps, loads


def encode(frame: Frame) -> bytes:
    return dumps(frame) + b"\n"


class Channel:
    """Any thread may send. At most one thread reads at a time, and sorts frames for all of them.

    That is needed because a thread which the agent left running may wait for an answer between
    turns, while the main thread waits for the next request.
    """

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming = incoming
        self._reader = open(incoming, "rb", closefd=False)  # noqa: SIM115
        self._outgoing = outgoing
        self._sending = threading.Lock()
        self._pid = os.getpid()
        self._reading = False
        self._sorting = threading.Lock()
        self._arrived: threading.Condition | None = None
        """Made when two threads first meet here, which in most children is never."""
        self._requests: list[Frame] = []
        self._answers: list[Frame] = []

    @classmethod
    def from_standard_streams(cls) -> "Channel":
        """Moves the channel off descriptors 0 and 1, so that no print or `input` can touch it."""
        channel = cls(os.dup(0), os.dup(1))
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        return channel

    def receive(self) -> Frame | None:
        """None once the runner has closed its end."""
        return self._next(self._requests)

    def ask(self, frame: Frame) -> Frame | None:
        """The runner's answer, for one thread at a time. A forked copy of the child gets None."""
        if os.getpid() != self._pid:
            return None
        self.send(frame)
        return self._next(self._answers)

    def _next(self, queue: list[Frame]) -> Frame | None:
        while True:
            with self._sorting:
                while self._reading and not queue:
                    self._arrived = self._arrived or threading.Condition(self._sorting)
                    self._arrived.wait()
                if queue:
                    return queue.pop(0)
                self._reading = True
            frame = None
            try:
                frame = self._read()
            finally:
                with self._sorting:
                    if frame is not None:
                        is_answer = frame["op"] == "tool_played"
                        (self._answers if is_answer else self._requests).append(frame)
                    self._reading = False
                    if self._arrived:
                        self._arrived.notify_all()
            if frame is None:
                return None

    def _read(self) -> Frame | None:
        try:
            line = self._reader.readline()
        except ConnectionError:
            return None
        return loads(line) if line.endswith(b"\n") else None

    def send(self, frame: Frame) -> None:
        """Safe from any thread. With the runner gone, `receive` ends the child."""
        unsent = memoryview(encode(frame))
        with self._sending:
            try:
                while unsent:
                    unsent = unsent[os.write(self._outgoing, unsent) :]
            except ConnectionError:
                return
