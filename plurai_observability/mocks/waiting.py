"""Lets the engine be written once, as a coroutine, for sync and async tools alike."""

import contextlib
import contextvars
import inspect
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_RETRY_SECONDS = 0.001
_holding: "contextvars.ContextVar[OneAtATime | None]" = contextvars.ContextVar(
    "plurai_holding", default=None
)


class Awaiting:
    """Waits on the caller's event loop."""

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    async def value(self, returned: Any) -> Any:
        return await returned if inspect.isawaitable(returned) else returned

    async def blocking(self, function: Callable[[], T]) -> T:
        import asyncio

        return await asyncio.to_thread(function)


class Blocking(Awaiting):
    """Waits by blocking the thread, so that a coroutine which uses it never suspends."""

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def value(self, returned: Any) -> Any:
        return run_to_end(returned) if inspect.iscoroutine(returned) else returned

    async def blocking(self, function: Callable[[], T]) -> T:
        return function()


AWAITING = Awaiting()
BLOCKING = Blocking()


class OneAtATime:
    """A lock for a trial's handlers, which threads and tasks on any event loop can share.

    A handler reads the world and then writes it, so two that overlap would lose a write.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: int | None = None

    async def run(self, work: Callable[[], Awaitable[T]], wait: Awaiting) -> T:
        # A handler may call another tool. And a sync caller cannot wait for a task of its own
        # thread, which would never be resumed.
        if _holding.get() is self or (wait is BLOCKING and self._thread == threading.get_ident()):
            return await work()
        while not self._lock.acquire(blocking=wait is BLOCKING):
            await wait.sleep(_RETRY_SECONDS)
        self._thread = threading.get_ident()
        token = _holding.set(self)
        try:
            return await work()
        finally:
            self._thread = None
            self._lock.release()
            # A coroutine that is abandoned may be closed from another context.
            with contextlib.suppress(ValueError):
                _holding.reset(token)


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that waits only through BLOCKING."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("a blocking call suspended")


def in_event_loop() -> bool:
    """Whether this thread is running an event loop. It does not import asyncio to find out."""
    try:
        return "asyncio" in sys.modules and bool(sys.modules["asyncio"].get_running_loop())
    except RuntimeError:
        return False


def run_to_end(awaitable: Awaitable[T]) -> T:
    """Runs it on a new event loop, in another thread if this one already runs a loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def wait() -> T:
        return await awaitable

    def run() -> T:
        # With a factory, the thread's own loop is left in place.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(wait())

    if not in_event_loop():
        return run()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, run).result()
