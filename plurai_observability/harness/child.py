"""The child process: imports the harness, then answers the runner's frames."""

import atexit
import faulthandler
import importlib
import io
import os
import signal
import sys
import threading
from pathlib import Path
from typing import NoReturn

from plurai_observability.harness import connection, current
from plurai_observability.harness.channel import Channel, Frame
from plurai_observability.harness.failures import raised
from plurai_observability.harness.hooks import import_harness, search_roots
from plurai_observability.harness.mocking.stale import stale_references
from plurai_observability.harness.preload import Survey
from plurai_observability.harness.spans import SpanCapture
from plurai_observability.harness.trial import Trial
from plurai_observability.harness.vendor_tracing import SWITCHED_OFF
from plurai_observability.records.redaction import secrets_in
from plurai_observability.records.values import clean
from plurai_observability.world.config import BenchConfig
from plurai_observability.world.registry import registry

_USAGE = """usage: python -m plurai.child simulate.py
The runner starts this and calls the harness's hooks over its standard input and output.
To play a bench, use: plurai run FOLDER"""


def main() -> NoReturn:
    """`python -m plurai.child simulate.py`."""
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_file() or sys.stdin.isatty():
        print(_USAGE, file=sys.stderr)
        sys.exit(2)
    channel = Channel.from_standard_streams()
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        threading.Thread(target=_die_with_runner, args=(channel.incoming,), daemon=True).start()
    serve(channel, prepare(sys.argv[1]))


def prepare(argument: str) -> Path:
    """What every child needs before it imports the harness. The template does it once."""
    harness = Path(argument).absolute()
    current.folder = harness.parent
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


def serve(channel: Channel, harness: Path) -> NoReturn:
    first = channel.receive() or {"op": "load"}
    child = _program(first.get("program"))(channel, harness)
    frame: Frame | None = first
    pid = os.getpid()
    queued: list[Frame] = []
    while frame is not None:
        queued = frame.get("then", queued)
        try:
            answer = {"op": "done", **child.answer(frame)}
        except BaseException as error:
            answer = raised(error)
        _flush()
        if os.getpid() != pid:
            # A copy that the agent forked has left its own code, and must not speak for the child.
            os._exit(1)
        if queued and answer["op"] == "done" and not child.has_reported_a_fault():
            channel.send(answer | {"goes_on": True})
            frame = queued.pop(0)
        else:
            channel.send(answer)
            queued, frame = [], channel.receive()
    # The harness's clean-ups run, but no thread of the agent's can hold up the exit.
    atexit._run_exitfuncs()
    _flush()
    os._exit(0 if child.loaded else 1)


def _program(name: str | None) -> type["_Child"]:
    """A `load` frame may name, as `module:Class`, what answers frames in place of a harness."""
    if name is None:
        return _Child
    module, _, attribute = name.partition(":")
    program: type[_Child] = getattr(importlib.import_module(module), attribute)
    return program


class _Child:
    def __init__(self, channel: Channel, harness: Path) -> None:
        self.loaded = False
        self._channel = channel
        self._harness = harness

    def answer(self, frame: Frame) -> Frame:
        match frame["op"]:
            case "load":
                return self._load(frame)
            case "start":
                self._trial = Trial(frame, self._hooks, self._channel, self._spans)
                return self._trial.start()
            case "turn":
                return self._trial.turn(frame)
            case _:
                return self._trial.finish()

    def has_reported_a_fault(self) -> bool:
        return self._trial.has_reported_a_fault()

    def _load(self, frame: Frame) -> Frame:
        if "config" in frame:
            registry.config = BenchConfig.from_json(frame["config"])
        tracing = registry.config.agent.tracing
        connection.host()
        survey = Survey(self._harness) if frame.get("survey") else None
        self._spans = SpanCapture(export=tracing)
        self._spans.install()
        try:
            self._hooks = import_harness(self._harness)
        finally:
            if survey:
                # The harness may have loaded credentials that the runner has not seen.
                self._channel.send({"op": "secrets", "values": sorted(secrets_in(os.environ))})
        if not tracing:
            # Again, in case the harness loaded a .env over them.
            for name, value in SWITCHED_OFF.items():
                if os.environ.get(name) != value:
                    os.environ[name] = value
        self.loaded = True
        if survey is None:
            return {"pid": os.getpid()}
        own_files = survey.own_files()
        return {
            "pid": os.getpid(),
            "hooks": self._hooks.argument_counts,
            "tools": sorted(registry.known_tools()),
            "mocks": sorted(registry.handlers),
            "routed": registry.routed,
            "descriptors": clean(registry.descriptors),
            "model_tools": {t: bool(registry.descriptor(t)) for t in registry.model_tools()},
            "unreached": sorted(registry.unreached),
            "stale": stale_references(own_files, self._harness.stem),
            "own_files": own_files,
            "preload": survey.plan(registry.config.preload),
        }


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
