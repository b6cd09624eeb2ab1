"""Keeps a closed terminal or pipe from crashing a command, and turns it into an interruption."""

import errno
import io
import signal
import sys
from types import FrameType
from typing import Any


class Hangup:
    """Whether the output has lost its reader. That interrupts a run once, while it is playing."""

    def __init__(self) -> None:
        self._happened = self._playing = False

    def interrupt_while_playing(self, playing: bool) -> None:
        self._playing = playing
        self._interrupt()

    def note(self) -> None:
        self._happened = True
        self._interrupt()

    def on_signal(self, number: int, frame: FrameType | None) -> None:
        """A shell repeats the terminal's signal, and a second interruption would skip clean-ups."""
        if not self._happened:
            self._happened, self._playing = True, False
            interrupt(number, frame)

    def _interrupt(self) -> None:
        if self._happened and self._playing:
            self._playing = False
            signal.raise_signal(signal.SIGTERM)


hangup = Hangup()


class _Output(io.FileIO):
    """Discards what can no longer be read, so that the command's files are still written."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # Windows reports a closed pipe as an invalid argument.
            if error.errno not in (errno.EPIPE, errno.EINVAL) and not self._was_a_terminal(error):
                raise
        hangup.note()
        return len(data)

    def _was_a_terminal(self, error: OSError) -> bool:
        return error.errno == errno.EIO and not self.seekable()


def prepare_streams_and_signals() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if not isinstance(stream, io.TextIOWrapper):
            continue
        if isinstance(getattr(stream.buffer, "raw", stream.buffer), io.FileIO):
            output = io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False))
            setattr(sys, name, stream := io.TextIOWrapper(output, stream.encoding))
        stream.reconfigure(errors="backslashreplace", line_buffering=True)
    signal.signal(signal.SIGTERM, interrupt)
    # Under nohup the signal is ignored, and the run is meant to go on.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, hangup.on_signal)


def interrupt(number: int, frame: FrameType | None) -> None:
    """Acts as Ctrl-C, so that a cancelled CI job stops as cleanly."""
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)
