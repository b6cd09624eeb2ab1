"""Wraps an application's function so that its calls are recorded as tool calls."""

import functools
import inspect
import re
import time
from collections.abc import Callable
from contextlib import aclosing, closing
from typing import Any, Self

from plurai_observability.mocks.integration import built_in
from plurai_observability.recorder.conversation import (
    Conversation,
    Turn,
    current,
    error_text,
    is_failure,
    started_thread,
)
from plurai_observability.records.events import ToolEvent
from plurai_observability.util.json import to_jsonable

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def recorded(function: Any, name: str | None, *, enabled: bool) -> Any:
    """A function of the same kind and signature. Unless `enabled`, it is the function itself."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(recorded(function.__func__, name, enabled=enabled))
    if not (inspect.isroutine(function) or isinstance(function, functools.partial)):
        raise TypeError(
            f"recorder.tool takes a function, not a {type(function).__name__}. "
            "Put it below a framework's own decorator, and give a name as name=..."
        )
    if not enabled:
        return function
    tool = _Tool(function, name)
    wrap = _wrap_function
    if inspect.iscoroutinefunction(function):
        wrap = _wrap_coroutine
    elif inspect.isgeneratorfunction(function):
        wrap = _wrap_generator
    elif inspect.isasyncgenfunction(function):
        wrap = _wrap_async_generator
    return functools.wraps(function)(wrap(function, tool))


class _Tool:
    """What is worked out once about a function, since binding a signature is slow."""

    def __init__(self, function: Callable[..., Any], name: str | None) -> None:
        self.name = name or getattr(function, "func", function).__name__
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            parameters = []
        self._names = [each.name for each in parameters if each.kind in _POSITIONAL]
        starred = (each.name for each in parameters if each.kind is each.VAR_POSITIONAL)
        self._rest = next(starred, "args")
        # The model does not choose these, and they can hold the application's whole state.
        injected = set(built_in().INJECTED_TYPES)
        self._hidden = {"self", "cls"} & set(self._names[:1]) | {
            each.name for each in parameters if injected & set(re.findall(r"\w+", str(each)))
        }

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(self._names, args, strict=False), **kwargs)
        if len(args) > len(self._names):
            named[self._rest] = args[len(self._names) :]
        for name in self._hidden:
            named.pop(name, None)
        copied: dict[str, Any] = to_jsonable(named)
        return copied


class _Call:
    """A block around one call. It does nothing outside a conversation, and never raises."""

    __slots__ = ("_conversation", "_event", "result")

    def __init__(self, tool: _Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.result: Any = None
        self._event: ToolEvent | None = None
        if (block := current.get()) is None:
            return
        self._conversation: Conversation = block._conversation if isinstance(block, Turn) else block
        if self._conversation._delivery is None:
            return
        if isinstance(block, Turn) and block._event is None and block is started_thread.get():
            return
        try:
            self._event = ToolEvent(
                turn=block._index if isinstance(block, Turn) else 0,
                tool=tool.name,
                args=tool.arguments(args, kwargs),
                started_at=time.time(),
            )
        except Exception:
            self._conversation._problems.exception("A tool call could not be recorded.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if (event := self._event) is None:
            return
        try:
            event.ended_at = time.time()
            if error is None or isinstance(error, GeneratorExit):
                event.result = to_jsonable(self.result)
            else:
                event.status = "error" if is_failure(error) else "interrupted"
                event.result = error_text(error)
            self._conversation._put(event)
        except Exception:
            self._conversation._problems.exception("A tool call could not be recorded.")

    def add_to_result(self, item: Any) -> Any:
        """A generator's result is the list of what it yielded."""
        if self._event:
            self.result = self.result or []
            self.result.append(to_jsonable(item))
        return item


def _wrap_function(function: Callable[..., Any], tool: _Tool) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with _Call(tool, args, kwargs) as call:
            call.result = function(*args, **kwargs)
            return call.result

    return wrapper


def _wrap_coroutine(function: Callable[..., Any], tool: _Tool) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with _Call(tool, args, kwargs) as call:
            call.result = await function(*args, **kwargs)
            return call.result

    return wrapper


def _wrap_generator(function: Callable[..., Any], tool: _Tool) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with _Call(tool, args, kwargs) as call, closing(function(*args, **kwargs)) as generator:
            resume, value = generator.send, None
            while True:
                try:
                    item = resume(value)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, value = generator.send, (yield call.add_to_result(item))
                except Exception as error:
                    resume, value = generator.throw, error

    return wrapper


def _wrap_async_generator(function: Callable[..., Any], tool: _Tool) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with _Call(tool, args, kwargs) as call:
            async with aclosing(function(*args, **kwargs)) as generator:
                resume, value = generator.asend, None
                while True:
                    try:
                        item = await resume(value)
                    except StopAsyncIteration:
                        return
                    try:
                        resume, value = generator.asend, (yield call.add_to_result(item))
                    except Exception as error:
                        resume, value = generator.athrow, error

    return wrapper
