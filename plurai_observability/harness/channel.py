"""The child's end of its private channel: one JSON object a line, each named by its `op`.

The runner sends `load`, then for each trial `start`, any number of `turn`, and `finish`.
The child answers each with `done` or `raised`. Before that it may send `tool_started`,
`tool_ended` and `fault`, as they happen, and `play_tool`, which the runner answers with
`tool_played`.

A `turn` may list under `then` the turns that follow it. Until something fails, the child plays them
unasked, and marks with `goes_on` each answer after which it does.
"""

import os
import threading
from typing import Any

from plurai_observability.records.wire import dumps, loads

Frame = dict[str, Any]


def encode(frame: Frame) -> bytes:
    return dumps(frame) + b"\n"


class Channel:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming = incoming
        self._reader = open(incoming, "rb", closefd=False)  # noqa: SIM115
        self._outgoing = outgoing
        self._sending = threading.Lock()
        self._pid = os.getpid()
        # A thread that the agent left running may wait for an answer between turns, so
        # whichever thread is reading sorts frames for both.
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
