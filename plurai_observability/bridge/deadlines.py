"""Deadlines that hold whatever a server or an SDK does."""

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from plurai_observability.bridge.errors import SendError

REQUEST_SECONDS = 30.0
FIRST_BACKOFF = 0.25
_BATCH_TRIALS = (50, 50, 12, 3, 1)

_deadline: ContextVar[float] = ContextVar("deadline", default=float("inf"))
T = TypeVar("T")


def request_timeout() -> float:
    """The seconds that the next request may take. Pass it to every request that a hook makes.

    It raises once the time is up, which ends a hook that nobody waits for any more.
    """
    left = _deadline.get() - time.monotonic()
    if left <= 0:
        raise SendError("the platform did not answer in time")
    return min(left, REQUEST_SECONDS)


def seconds_until(deadline: float) -> float:
    """In the range that `threading` accepts as a timeout."""
    return min(max(deadline - time.monotonic(), 0.0), threading.TIMEOUT_MAX)


def backoff(failures: int, longest: float) -> float:
    return float(min(FIRST_BACKOFF * 2 ** min(failures - 1, 20), longest))


def batch_size(failures: int = 0) -> int:
    """In trials. One that makes the server fail every time ends up alone."""
    return _BATCH_TRIALS[min(failures, len(_BATCH_TRIALS) - 1)]


def call_by(deadline: float, function: Callable[[], T]) -> T:
    """Returns what `function` does, or raises `SendError`, by `deadline` on the monotonic clock.

    A socket's timeout restarts with every byte, so only a thread that can be left behind holds
    against a server that drips.
    """
    if not seconds_until(deadline):
        raise SendError("no time was left to send", maybe_stored=False)
    results: list[T] = []
    errors: list[BaseException] = []

    def call() -> None:
        _deadline.set(deadline)
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=call, name="plurai-send", daemon=True)
    thread.start()
    thread.join(seconds_until(deadline))
    if results:
        return results[0]
    if errors:
        raise SendError.from_exception(errors[0])
    raise SendError("the platform did not answer in time")
