"""A child's main loop: it hands each of the runner's frames to a Program, and sends the answer."""

import atexit
import faulthandler
import importlib
import io
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any, NoReturn, Protocol

from plurai_observability.process.channel import Channel
from plurai_observability.process.failures import raised
from plurai_observability.process.frames import Frame, Load
from plurai_observability.process.preload import search_roots

_USAGE = """usage: python -m plurai.child simulate.py
The runner starts this and calls the harness's hooks over its standard input and output.
To play a bench, use: plurai run FOLDER"""


class Program(Protocol):
    """What a child runs. A bench's is in `harness/`, and a Benchmark's in `environments/`."""

    loaded: bool
    """Whether `load` succeeded, which decides the child's exit code."""

    def __init__(self, channel: Channel, source: Path) -> None: ...

    @staticmethod
    def warm_up(source: Path) -> None:
        """Runs once in the fork server, to do what every child would otherwise repeat."""

    def answer(self, frame: Any) -> Frame:
        """The fields of the `done` frame. What it raises is sent as `raised`."""

    def may_play_ahead(self) -> bool:
        """Whether the next turn of a `then` list may begin without asking the runner."""


def main(default_program: str) -> NoReturn:
    """`python -m plurai.child simulate.py`. With no runner to ask, it only imports the file."""
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_file() or sys.stdin.isatty():
        print(_USAGE, file=sys.stderr)
        sys.exit(2)
    channel = Channel.from_standard_streams()
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        threading.Thread(target=_die_with_runner, args=(channel.incoming,), daemon=True).start()
    serve(channel, prepare(sys.argv[1]), Load(op="load", program=default_program))


def prepare(argument: str) -> Path:
    """What every child needs before it imports the harness. The fork server does it once."""
    harness = Path(argument).absolute()
    importlib.import_module("plurai")
    sys.argv = [str(harness)]
    sys.path[:0] = search_roots(harness)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # By the line, so that a crash keeps what was printed before it.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    faulthandler.enable(2)
    if sys.platform != "win32":
        # The runner sends this on a timeout: the log then shows where the child was stuck.
        faulthandler.register(signal.SIGUSR2, 2, chain=True)
    return harness


def serve(channel: Channel, harness: Path, default: Load | None = None) -> NoReturn:
    frame: Frame | None = channel.receive() or default
    if frame is None:
        os._exit(0)
    program = load_program(frame["program"])(channel, harness)
    pid = os.getpid()
    queued: list[Frame] = []
    while frame is not None:
        queued = frame.get("then", queued)
        try:
            answer: Frame = {"op": "done", **program.answer(frame)}
        except BaseException as error:
            answer = raised(error)
        _flush()
        if os.getpid() != pid:
            # A copy that the agent forked has left its own code, and must not speak for the child.
            os._exit(1)
        if queued and answer["op"] == "done" and program.may_play_ahead():
            channel.send({**answer, "goes_on": True})
            frame = queued.pop(0)
        else:
            channel.send(answer)
            queued, frame = [], channel.receive()
    # The harness's clean-ups run, but no thread of the agent's can hold up the exit.
    atexit._run_exitfuncs()
    _flush()
    os._exit(0 if program.loaded else 1)


def load_program(name: str) -> type[Program]:
    module, _, attribute = name.partition(":")
    program: type[Program] = getattr(importlib.import_module(module), attribute)
    return program


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:
            continue  # The harness may have closed or replaced it.


def _die_with_runner(incoming: int) -> None:
    """Ends this process group once the runner's pipe closes, even in the middle of a hook."""
    import select
    import time

    watch = select.poll()
    watch.register(incoming, select.POLLHUP)
    watch.poll()
    # An idle child exits by itself, after its clean-ups.
    time.sleep(2)
    os.killpg(0, signal.SIGKILL)
