"""Calls a user's function, whether or not it is async."""

import functools
import inspect
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


def on_apps_loop(returned: Any) -> Any:
    """Awaits on one lasting loop, since async clients are bound to the loop that they met."""
    if not inspect.isawaitable(returned):
        return returned
    import asyncio

    return asyncio.run_coroutine_threadsafe(_awaited(returned), _apps_loop()).result()


def on_own_loop(returned: Any) -> Any:
    """For hooks, Verifiers and Harnesses, which block while the actions that they call run."""
    if not inspect.isawaitable(returned):
        return returned
    import asyncio

    return asyncio.run(_awaited(returned))


def accepts(function: Callable[..., Any], count: int) -> bool:
    """Whether `function` can be called with this many positional arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True


def call_hook(function: Callable[..., Any], first: object, second: object) -> Any:
    """Passes `second` only to a function that needs it, never over a parameter's default."""
    return on_own_loop(function(first) if accepts(function, 1) else function(first, second))


async def _awaited(awaitable: Awaitable[T]) -> T:
    try:
        return await awaitable
    except SystemExit as error:
        # It would otherwise stop the loop, and leave the caller waiting.
        raise RuntimeError(f"sys.exit({error.code!r}) was called.") from error


@functools.cache
def _apps_loop() -> "asyncio.AbstractEventLoop":
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="apps", daemon=True).start()
    return loop
