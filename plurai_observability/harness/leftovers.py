"""Waits for the work that a turn leaves running, such as a task that the agent did not await."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio

WAIT_SECONDS = 5.0
_POLL_SECONDS = 0.002
# Code that is inside one of these waits for more to do, perhaps for ever, so it is not waited for.
_WAITING_FOR_WORK = {
    ("queue", "Queue.get"),
    ("threading", "Event.wait"),
    ("socket", "socket.accept"),
    ("socketserver", "BaseServer.serve_forever"),
    ("asyncio.queues", "Queue.get"),
    ("asyncio.locks", "Event.wait"),
    ("asyncio.base_events", "Server.serve_forever"),
    ("uvicorn.server", "Server.run"),
    ("uvicorn.server", "Server.serve"),
}


class Leftovers:
    """One trial's. Work counts if it is the user's own code, or a call to a model or a tool.

    What outlasts the wait is not waited for again, and makes the process unfit for another trial.
    """

    def __init__(self, is_own: Callable[[str], bool], has_open_calls: Callable[[], bool]) -> None:
        self._is_own = is_own
        self._has_open_calls = has_open_calls
        self._older: set[object] = set()
        self.outlasted = False

    def ignore_present(self, loop: "asyncio.AbstractEventLoop | None") -> None:
        """What runs before the first turn is the harness's, such as a server of its own."""
        self._older.update(each for each in _alive(loop) if not _is_pool_worker(each))

    def wait(self, loop: "asyncio.AbstractEventLoop | None", on_wait: Callable[[], None]) -> None:
        """Runs the hooks' event loop meanwhile. `on_wait` is called if there is anything to do."""
        if not (candidates := self._candidates(loop)):
            return
        deadline, quiet_polls = None, 0
        # Work that has only just been handed over may not show at the first look.
        while quiet_polls < 2 and candidates:
            busy = self._busy(candidates) or (not self.outlasted and self._has_open_calls())
            quiet_polls = 0 if busy else quiet_polls + 1
            if busy and deadline is None:
                deadline = time.monotonic() + WAIT_SECONDS
                on_wait()
            if deadline is not None and time.monotonic() > deadline:
                self._older.update(self._busy(candidates))
                self.outlasted = True
                return
            _pause(loop)
            candidates = self._candidates(loop)

    def _candidates(self, loop: "asyncio.AbstractEventLoop | None") -> list[Any]:
        return [each for each in _alive(loop) if each not in self._older]

    def _busy(self, candidates: Iterable[Any]) -> list[Any]:
        tops = sys._current_frames()
        busy = []
        for each in candidates:
            is_thread = isinstance(each, threading.Thread)
            frames = list(_stack(tops.get(each.ident or 0)) if is_thread else _awaited(each))
            places = {
                (frame.f_globals.get("__name__"), frame.f_code.co_qualname) for frame in frames
            }
            runs_own_code = any(self._is_own(frame.f_code.co_filename) for frame in frames)
            if isinstance(each, threading.Timer):
                body = getattr(each.function, "__code__", None)
                is_tool = hasattr(each.function, "__wrapped__")
                if runs_own_code or is_tool or (body and self._is_own(body.co_filename)):
                    busy.append(each)
            elif (runs_own_code and not places & _WAITING_FOR_WORK) or _is_about_to_work(frames):
                busy.append(each)
        return busy


def _alive(loop: "asyncio.AbstractEventLoop | None") -> list[Any]:
    alive: list[Any] = []
    if threading.active_count() > 1:
        alive += [each for each in threading.enumerate() if each is not threading.current_thread()]
    if loop is not None:
        alive += sys.modules["asyncio"].all_tasks(loop)
    return alive


def _is_pool_worker(thread: Any) -> bool:
    """A pool's threads are older than the work that they are given."""
    top = sys._current_frames().get(getattr(thread, "ident", 0))
    return any(
        each.f_globals.get("__name__") == "concurrent.futures.thread" for each in _stack(top)
    )


def _is_about_to_work(frames: list[FrameType]) -> bool:
    """A thread that has been given work, which a busy machine has not let it begin yet."""
    places = [(each.f_globals.get("__name__"), each.f_code.co_name) for each in frames]
    if places[:1] == [("concurrent.futures.thread", "_worker")]:
        waiting = frames[0].f_locals.get("work_queue")
        return waiting is not None and not waiting.empty()
    return bool(places) and all(module == "threading" and name != "run" for module, name in places)


def _pause(loop: "asyncio.AbstractEventLoop | None") -> None:
    if loop is None:
        time.sleep(_POLL_SECONDS)
    else:
        loop.run_until_complete(sys.modules["asyncio"].sleep(_POLL_SECONDS))


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _awaited(task: "asyncio.Task[Any]") -> Iterator[FrameType]:
    coroutine: Any = task.get_coro()
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await
