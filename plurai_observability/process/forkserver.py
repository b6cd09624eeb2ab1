"""The process that forks children on Linux, with their libraries already imported.

It never imports the user's file. Its standard input is a packet socket to the runner.
"""

import contextlib
import gc
import os
import select
import signal
import socket
import sys
from pathlib import Path
from typing import NoReturn, assert_never

from plurai_observability.process import shared_worlds
from plurai_observability.process.channel import Channel, encode
from plurai_observability.process.frames import (
    Exited,
    Fork,
    ForkFailed,
    ForkServerNotice,
    LoadWorld,
    Preload,
    Preloaded,
    SendSignal,
)
from plurai_observability.process.main import Program, load_program, prepare, serve
from plurai_observability.process.preload import preload
from plurai_observability.util.json import loads

MAX_PACKET_BYTES = 65536
_PR_SET_CHILD_SUBREAPER = 36
# The wrapper in `signal` builds enums, which would copy fifty pages in every child.
_raw_signal = sys.modules["_signal"]


class ForkServer:
    def __init__(self, harness: Path, scratch: str, program: type[Program]) -> None:
        self._program = program
        self._harness = harness
        self._scratch = scratch
        self._control = socket.socket(fileno=os.dup(0))
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        self._children: dict[int, int] = {}
        """Process id to the runner's number for it."""
        self._woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        _adopt_orphans()

    def serve(self) -> None:
        asked_to_quit = False
        try:
            with contextlib.suppress(ConnectionError):
                asked_to_quit = self._answer_requests()
        finally:
            remaining = list(self._children)
            # Each death may hand over more orphans.
            while remaining := remaining or _adopted():
                _signal_group(pid := remaining.pop(), signal.SIGKILL)
                os.waitpid(pid, 0)
        if not asked_to_quit:
            # The runner was killed, and cannot clean up after itself.
            import shutil

            shutil.rmtree(self._scratch, ignore_errors=True)

    def _answer_requests(self) -> bool:
        waiting = select.poll()
        waiting.register(self._control, select.POLLIN)
        waiting.register(self._woken, select.POLLIN)
        _freeze()
        while True:
            for descriptor, _ in waiting.poll():
                if descriptor == self._woken:
                    os.read(self._woken, 4096)
                    self._reap()
                    continue
                packet, descriptors, _, _ = socket.recv_fds(self._control, MAX_PACKET_BYTES, 2)
                if not packet or (request := loads(packet))["op"] == "quit":
                    return bool(packet)
                self._answer(request, descriptors)
                for received in descriptors:
                    os.close(received)

    def _answer(
        self, request: Fork | SendSignal | LoadWorld | Preload, descriptors: list[int]
    ) -> None:
        match request["op"]:
            case "fork":
                self._fork(request["number"], *descriptors)
            case "signal":
                for pid, number in self._children.items():
                    if number == request["number"]:
                        os.kill(pid, request["signal"])
            case "load_world":
                shared_worlds.load(request["path"])
                _freeze()
            case "preload":
                with open(descriptors[0], "rb", closefd=False) as plan:
                    reason = preload(loads(plan.read()))
                self._program.warm_up(self._harness)
                _freeze()
                self._tell(Preloaded(op="preloaded", refusal=reason))
            case _:
                assert_never(request)

    def _tell(self, notice: ForkServerNotice) -> None:
        self._control.send(encode(notice))

    def _fork(self, number: int, channel: int, log: int) -> None:
        try:
            pid = os.fork()
        except OSError as error:
            self._tell(ForkFailed(op="fork_failed", number=number, reason=str(error)))
            return
        if pid:
            self._children[pid] = number
            return
        try:
            self._become_child(channel, log)
        finally:
            # Whatever happens, a child never returns into the fork server's loop.
            os._exit(1)

    def _become_child(self, channel: int, log: int) -> NoReturn:
        os.setsid()
        signal.set_wakeup_fd(-1)
        _raw_signal.signal(_raw_signal.SIGCHLD, _raw_signal.SIG_DFL)
        self._control.close()
        os.dup2(log, 1)
        os.dup2(log, 2)
        for descriptor in (log, self._woken, self._wake):
            os.close(descriptor)
        os.set_inheritable(channel, False)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        serve(Channel(channel, channel), self._harness)

    def _reap(self) -> None:
        while True:
            try:
                ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return
            if ended is None:
                return
            if (number := self._children.pop(ended.si_pid, None)) is not None:
                # Not reaped yet, so that no other process can have taken the group's id.
                _signal_group(ended.si_pid, _raw_signal.SIGKILL)
            _, status = os.waitpid(ended.si_pid, 0)
            if number is not None:
                code = os.waitstatus_to_exitcode(status)
                self._tell(Exited(op="exited", number=number, code=code))


def _adopt_orphans() -> None:
    """What a trial starts outside its process group then ends with the run, and is reaped."""
    with contextlib.suppress(ImportError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def _adopted() -> list[int]:
    try:
        return list(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))
    except OSError:
        return []


def _signal_group(pid: int, signal_number: int) -> None:
    # The process too, in case it has not made its group yet.
    for send in (os.killpg, os.kill):
        try:
            send(pid, signal_number)
        except (ProcessLookupError, PermissionError):
            continue


def _freeze() -> None:
    """Keeps a child's collector from touching, and so copying, the pages that it inherits."""
    gc.freeze()


if __name__ == "__main__":
    harness_argument, scratch_folder, program_name = sys.argv[1:]
    ForkServer(prepare(harness_argument), scratch_folder, load_program(program_name)).serve()
    os._exit(0)
