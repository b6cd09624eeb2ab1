"""One copy of a service: its port, its process and its output."""

import contextlib
import itertools
import os
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from plurai_observability.mocks.session import HarnessFault

# These are below the range from which systems choose a port when a program asks for any.
_PORTS = range(20000, 32000)
_PORT_TRIES = 200
_POLL_SECONDS = 0.02
_KEPT_LINES = 40
_LONGEST_LINE = 2000


@contextlib.contextmanager
def free_port() -> Iterator[int]:
    """A TCP port that no other trial is given, even before the service has begun to listen on it.

    Two trials with one port would talk to the same copy. The UDP port of that number is the lock.
    """
    for _ in range(_PORT_TRIES):
        address = ("127.0.0.1", secrets.choice(_PORTS))
        with socket.socket(type=socket.SOCK_DGRAM) as lock:
            try:
                lock.bind(address)
                with socket.socket() as probe:
                    probe.bind(address)
            except OSError:
                continue
            yield address[1]
            return
    raise HarnessFault("No port is free for the service. Lower --concurrency.")


class ServiceProcess:
    def __init__(self, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        if not cwd.is_dir():
            raise HarnessFault(f"The service's folder, {cwd}, does not exist. Correct cwd=.")
        named = str(cwd / command[0]) if os.path.dirname(command[0]) else command[0]
        if (program := shutil.which(named, path=env.get("PATH"))) is None:
            raise HarnessFault(
                f"The service cannot start, because there is no program {command[0]!r}. Install "
                "it, or give its path."
            )
        keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py"))]
        self._process = subprocess.Popen(
            [*keeper, os.path.abspath(program), *command[1:]],
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # The keeper must survive the trial's process group, in order to clean up after it.
            start_new_session=True,
        )
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._reader = threading.Thread(target=self._copy_output, daemon=True)
        self._reader.start()

    def wait_until_ready(self, port: int, seconds: float, is_ready: Callable[[str], bool]) -> str:
        """The origin at which the service answers. Raises HarnessFault."""
        deadline = time.monotonic() + seconds
        for address, host in itertools.cycle([("127.0.0.1", "127.0.0.1"), ("::1", "[::1]")]):
            with contextlib.suppress(OSError):
                socket.create_connection((address, port), timeout=1).close()
                if is_ready(origin := f"http://{host}:{port}"):
                    return origin
            if (code := self.exit_code(_POLL_SECONDS)) is not None:
                problem = f"The service exited with code {code} before it was ready."
                break
            if time.monotonic() > deadline:
                problem = (
                    f"The service was not ready on its port within {seconds:g} seconds. Have it "
                    "listen on the port in PORT, put {port} in its command, or raise start_timeout."
                )
                break
        self.stop()
        raise HarnessFault(f"{problem} {self.output()}")

    def exit_code(self, wait_seconds: float) -> int | None:
        """None while it runs. Once it has ended, `output` is complete."""
        try:
            code = self._process.wait(wait_seconds)
        except subprocess.TimeoutExpired:
            return None
        self._reader.join(1)
        return code

    def output(self) -> str:
        text = "".join(list(self._lines)).strip()
        return f"The end of its output:\n{text}" if text else "It printed nothing."

    def stop(self) -> None:
        assert self._process.stdin is not None
        if not self._process.stdin.closed:
            # A byte is sent too, because a fork of this process would keep the pipe open.
            with contextlib.suppress(OSError), self._process.stdin as pipe:
                pipe.write(b"\n")
        self._process.wait()
        self._reader.join(1)

    def _copy_output(self) -> None:
        """It goes to the trial's log. Lines stay whole, since half a secret is not recognised."""
        assert self._process.stdout is not None
        with self._process.stdout as output:
            for raw in output:
                line = raw.decode(errors="replace")
                sys.stderr.write(line)
                self._lines.append(line if len(line) <= _LONGEST_LINE else "(a very long line)\n")
