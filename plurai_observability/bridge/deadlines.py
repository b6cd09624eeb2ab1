"""Deadlines that hold whatever a server or an SDK does."""

import math
import threading
import time
from collections.abc import Callable
from contextvars import Context, ContextVar
from typing import TypeVar

from plurai_observability.bridge.errors import SendError

REQUEST_SECONDS = 30.0
FIRST_BACKOFF = 0.25

_hook_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
T = TypeVar("T")


class Deadline:
    """How long a delivery may go on. Another thread may move it, which also ends a `sleep`."""

    def __init__(self, timeout: float | None = None, *, retry: bool = True) -> None:
        """With no `timeout`, the delivery goes on until `finish_within` is called."""
        self.at = math.inf if timeout is None else time.monotonic() + timeout
        self.finishing = timeout is not None
        """No more trials will come, and someone is waiting for the rest."""
        self.retry = retry
        """False ends the delivery at its first failure."""
        self._woken = threading.Event()

    def finish_within(self, timeout: float, *, retry: bool = True) -> None:
        self.at, self.retry, self.finishing = time.monotonic() + timeout, retry, True
        self.wake()

    def left(self) -> float:
        return seconds_until(self.at)

    def sleep(self, seconds: float) -> None:
        if self._woken.wait(min(seconds, self.left())):
            self._woken.clear()

    def wake(self) -> None:
        self._woken.set()


def request_timeout() -> float:
    """The seconds that the next request may take. Pass it to every request that a hook makes.

    It raises once the time is up, which ends a hook that nobody waits for any more.
    """
    left = _hook_deadline.get() - time.monotonic()
    if left <= 0:
        raise SendError("the platform did not answer in time")
    return min(left, REQUEST_SECONDS)


def seconds_until(deadline: float) -> float:
    """The time left, kept within the range that `threading` accepts as a timeout."""
    return min(max(deadline - time.monotonic(), 0.0), threading.TIMEOUT_MAX)


def backoff(failures: int, longest: float) -> float:
    """The pause after so many failures in a row. It doubles with each."""
    return float(min(FIRST_BACKOFF * 2 ** min(failures - 1, 20), longest))


def call_by(deadline: float, function: Callable[[], T]) -> T:
    """Returns what `function` does, or raises `SendError`, by `deadline` on the monotonic clock.

    A socket's timeout restarts with every byte, so a server that answers very slowly can hold a
    request for ever. The function therefore runs in a thread that can be left behind.
    """
    if not seconds_until(deadline):
        raise SendError("no time was left to send", maybe_stored=False)
    results: list[T] = []
    errors: list[BaseException] = []

    def call() -> None:
        _hook_deadline.set(deadline)
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=Context().run, args=(call,), name="plurai-send", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        # Python 3.12 starts no thread while it exits. Each request still has its own timeout.
        Context().run(call)
    else:
        thread.join(seconds_until(deadline))
    if results:
        return results[0]
    if errors:
        raise SendError.from_exception(errors[0])
    raise SendError("the platform did not answer in time")
