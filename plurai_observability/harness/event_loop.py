"""The one event loop of a child, on which its async hooks and adapted agents run."""

from collections.abc import Awaitable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

loop: "asyncio.AbstractEventLoop | None" = None
"""None until it is needed. It lasts, because async clients are bound to the loop they first met."""


def run(awaitable: Awaitable[T]) -> T:
    global loop
    import asyncio

    loop = loop or asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop.run_until_complete(awaitable)
