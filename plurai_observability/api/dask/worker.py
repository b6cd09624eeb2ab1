"""The tasks that run on a Dask worker. They hand each trial to the run's host process."""

import contextlib
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from plurai_observability.api.dask.bundle import Bundle, unpack
from plurai_observability.process.channel import encode
from plurai_observability.process.frames import Frame
from plurai_observability.records.trials import TrialStart

# A driver that was killed cannot say that its run is over.
_IDLE_SECONDS = 300
_CLOSE_SECONDS = 10


@dataclass(kw_only=True)
class Job:
    id: str
    bundle: Bundle
    options: dict[str, Any]


class HostGone(RuntimeError):
    """The host process has ended. Dask tries the task again, which starts a new one."""


class _Host:
    """A worker's end of one host process: starting until `ready`, then serving, then `gone`.

    Every request is answered, or fails with HostGone once the process has ended.
    """

    def __init__(self, job: Job) -> None:
        folder = self._folder = Path(tempfile.mkdtemp(prefix="plurai-bench-"))
        try:
            unpack(job.bundle, folder)
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        options = json.dumps(job.options | {"path": str(folder / job.bundle.source)})
        self.users = 0
        self.idle_timer: threading.Timer | None = None
        self.ready: Future[Frame] = Future()
        self.gone = False
        self._waiting = {0: self.ready}
        self._numbers = itertools.count(1)
        self._asking = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.host", folder, options],
            cwd=folder / job.bundle.working_folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        threading.Thread(target=self._read_answers, daemon=True).start()

    def ask(self, start: TrialStart, recorded: dict[str, str]) -> Frame:
        assert self._process.stdin is not None
        answer: Future[Frame] = Future()
        with self._asking:
            if self.gone:
                raise HostGone("the process that plays its trials has ended")
            number = next(self._numbers)
            self._waiting[number] = answer
            request = {"op": "play", "number": number, "start": start, "recorded": recorded}
            self._process.stdin.write(encode(request))
            self._process.stdin.flush()
        return answer.result()

    def close(self) -> None:
        assert self._process.stdin is not None
        with self._asking, contextlib.suppress(OSError):
            self.gone = True
            self._process.stdin.close()
        try:
            self._process.wait(_CLOSE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        # A host that was killed has not removed it.
        shutil.rmtree(self._folder, ignore_errors=True)

    def _read_answers(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines, contextlib.suppress(ValueError):
            for answer in map(json.loads, lines):
                if waiting := self._waiting.pop(answer["number"], None):
                    waiting.set_result(answer)
        self.close()
        for waiting in self._waiting.values():
            waiting.set_exception(HostGone("the process that plays its trials has ended"))


_hosts: dict[str, _Host] = {}
_lock = threading.Lock()


def prepare(job: Job) -> Frame:
    """Starts the job's host. The answer has an `error` if this worker cannot play the job."""
    with _host_of(job) as host:
        return host.ready.result()


def play(job: Job, start: TrialStart, recorded: dict[str, str]) -> Frame:
    with _host_of(job) as host:
        ready = host.ready.result()
        return ready if "error" in ready else host.ask(start, recorded)


def release(job_id: str, only_if_idle: bool = False) -> None:
    with _lock:
        host = _hosts.get(job_id)
        if host is None or (only_if_idle and host.users):
            return
        del _hosts[job_id]
        if host.idle_timer:
            host.idle_timer.cancel()
    host.close()


@contextlib.contextmanager
def _host_of(job: Job) -> Iterator[_Host]:
    with _lock:
        if job.id not in _hosts or _hosts[job.id].gone:
            _hosts[job.id] = _Host(job)
        host = _hosts[job.id]
        host.users += 1
        if host.idle_timer:
            host.idle_timer.cancel()
    try:
        yield host
    finally:
        with _lock:
            host.users -= 1
            if not (host.users or host.gone):
                host.idle_timer = threading.Timer(_IDLE_SECONDS, release, (job.id, True))
                host.idle_timer.daemon = True
                host.idle_timer.start()
