"""Finds, names and calls the methods that users write as actions, tools and hooks."""

import functools
import inspect
import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from plurai_observability.records.trials import stable_id

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
# The longest tool name that every model provider accepts.
_MAX_LENGTH = 64


def marked_methods(instance: object, mark: str) -> Iterator[tuple[str, Any]]:
    """Yields the name and the mark of each method that a decorator has marked.

    A base class's methods come first. An override without the decorator keeps the mark.
    """
    found: dict[str, Any] = {}
    for kind in reversed(type(instance).__mro__):
        for name, member in vars(kind).items():
            function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
            # Not only a function: `functools.cache` and its like wrap one in an object.
            if not callable(function):
                found.pop(name, None)
            elif marked := inspect.getattr_static(function, mark, None):
                found[name] = marked
    yield from found.items()


def tool_names(actions: Sequence[tuple[str, str]]) -> list[str]:
    """A tool name for each (App, action). A name that two Apps share gets the App as a prefix."""
    apps_with = Counter(name for _, name in {(app, safe_name(action)) for app, action in actions})
    wanted = [
        f"{app}__{action}" if apps_with[safe_name(action)] > 1 else action
        for app, action in actions
    ]
    names: dict[int, str] = {}
    # A name that needs no change is never displaced by one that was changed into it.
    order = sorted(range(len(actions)), key=lambda i: safe_name(wanted[i]) != actions[i][1])
    for index in order:
        names[index] = unused_name(wanted[index], names.values())
    return [names[index] for index in range(len(actions))]


def unused_name(name: str, taken: Collection[str]) -> str:
    candidate, number = safe_name(name), 1
    while candidate in taken:
        number += 1
        candidate = safe_name(f"{name}_{number}")
    return candidate


def safe_name(name: str) -> str:
    """Reduces a name to a letter followed by letters, digits and underscores, 64 at most."""
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    safe = re.sub(r"[^A-Za-z0-9_]", "_", "".join(letters))
    if not safe[:1].isalpha():
        # A name in another script leaves no letters, so a digest tells it from the others.
        safe = f"tool_{safe.strip('_') or stable_id(name)[:8]}"
    if len(safe) > _MAX_LENGTH:
        safe = f"{safe[: _MAX_LENGTH - 9]}_{stable_id(name)[:8]}"
    return safe


def named_after_class(separator: str) -> Any:
    """A default for a `name` attribute: the words of the subclass's own name, in lower case."""
    return _ClassName(separator)


class _ClassName:
    def __init__(self, separator: str) -> None:
        self._separator = separator

    def __get__(self, instance: object, owner: type) -> str:
        between_words = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
        return re.sub(between_words, self._separator, owner.__name__).lower()


def on_apps_loop(returned: Any) -> Any:
    """Awaits what an App returned, if need be, on the one event loop that all Apps share.

    An async client works only on the loop where it was first used, so that loop must last.
    """
    if not inspect.isawaitable(returned):
        return returned
    import asyncio

    return asyncio.run_coroutine_threadsafe(_awaited(returned), _apps_loop()).result()


def on_own_loop(returned: Any) -> Any:
    """Awaits what a hook, a Verifier or a Harness returned, if need be, on a new event loop.

    These block while an action that they call runs, which would deadlock the Apps' loop.
    """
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
    except ValueError:
        return True  # Some built-in functions do not say what they take.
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
