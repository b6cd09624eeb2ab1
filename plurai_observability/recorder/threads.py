"""Carries the current turn into threads, which Python starts with an empty context.

Only the recorder's own variable is carried, so the application's threads behave as before. A pool's
threads serve many turns, so each job takes the turn that submitted it, and the thread takes none.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from plurai_observability.recorder.conversation import Conversation, Turn, current, started_thread
from plurai_observability.util.on_import import after_import

_installing = threading.Lock()
_is_installed = False


def follow_threads() -> None:
    """Wraps `Thread.start` and the usual thread pools, once for the process."""
    global _is_installed
    with _installing:
        if _is_installed:
            return
        _is_installed = True
        _wrap(threading.Thread, "start", _start)
        _wrap(ThreadPoolExecutor, "submit", _submit)
        after_import("multiprocessing.pool", _follow_thread_pool)
        after_import("asyncio", lambda module: _follow_iterators(module, "to_thread"))
        after_import("anyio.to_thread", lambda module: _follow_iterators(module, "run_sync"))


def _follow_thread_pool(module: Any) -> None:
    _wrap(module.ThreadPool, "__init__", _outside_any_block)
    for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
        _wrap(module.ThreadPool, name, _submit)


def _follow_iterators(module: Any, name: str) -> None:
    """A server streams a sync generator by running each step in a copy of its task's context.

    The block that a step leaves open is handed back to that task, so that the next step has it.
    """
    in_thread = getattr(module, name)

    @functools.wraps(in_thread)
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        if len(args) < 2 or not isinstance(args[1], Iterator):
            return await in_thread(*args, **kwargs)
        block = current.get()

        def step(*given: Any, **named: Any) -> Any:
            nonlocal block
            try:
                return args[0](*given, **named)
            finally:
                block = current.get()

        try:
            return await in_thread(step, *args[1:], **kwargs)
        finally:
            current.set(block)

    setattr(module, name, wrapper)


def _wrap(kind: type, name: str, in_a_block: Callable[..., Any]) -> None:
    method = getattr(kind, name)

    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if current.get() is None:
            return method(*args, **kwargs)
        return in_a_block(method, *args, **kwargs)

    setattr(kind, name, wrapper)


def _start(start: Callable[..., Any], thread: threading.Thread, /) -> Any:
    run, turn = thread.run, current.get()
    if not isinstance(turn, Turn):
        return start(thread)

    def run_in_block() -> None:
        # Otherwise the thread would refer to itself, and wait for the garbage collector.
        vars(thread).pop("run", None)
        started_thread.set(turn)
        _within(turn, run)

    vars(thread)["run"] = run_in_block
    return start(thread)


def _submit(submit: Callable[..., Any], pool: object, /, *args: Any, **kwargs: Any) -> Any:
    block = current.get()
    if args:
        args = (functools.partial(_within, block, args[0]), *args[1:])
    elif "func" in kwargs:
        kwargs["func"] = functools.partial(_within, block, kwargs["func"])
    return _outside_any_block(submit, pool, *args, **kwargs)


def _outside_any_block(work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return _within(None, work, *args, **kwargs)


def _within(
    block: Turn | Conversation | None, work: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    outer = current.get()
    current.set(block)
    try:
        return work(*args, **kwargs)
    finally:
        current.set(outer)
