"""Sends the calls of one real function to the mock engine."""

import functools
import inspect
from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from plurai_observability.world import active
from plurai_observability.world.config import ToolMode
from plurai_observability.world.handlers import ToolCall, wrong_arguments
from plurai_observability.world.registry import registry
from plurai_observability.world.responses import MockToolError, mock_result
from plurai_observability.world.waiting import AWAITING, BLOCKING, Awaiting, finish

Failure = Callable[[MockToolError], Any]

call_id: ContextVar[str] = ContextVar("plurai_call_id", default="")
"""The model's id for the call being dispatched, where the dispatcher knows it."""

_REAL = "_plurai_real"
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)


@dataclass(kw_only=True)
class Route:
    tool: str
    mode: ToolMode
    failure: Failure | None = None
    raised: Callable[[MockToolError], Exception] | None = None
    """Builds what the real function would raise, where its caller catches only that."""
    is_argument: Callable[[str], bool] = lambda name: name not in ("self", "cls")
    """False for a parameter that a framework supplies, which is not recorded as the agent's."""
    schema_defaults: Callable[[], dict[str, Any]] = dict
    """The values that a framework fills in for arguments which the agent left out."""
    present: Callable[[Any], Any] = lambda value: value
    """Gives a mock's value the shape that the real function's caller needs."""

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        real = unwrapped(function)
        parameters = functools.cache(lambda: _parameters(real))

        async def dispatch(wait: Awaiting, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            call = self._call(parameters(), args, kwargs)
            runs_for_real = self.mode in ("observe", "real")
            run = functools.partial(real, *args, **kwargs) if runs_for_real else None
            response = await active.require_session().call(call, wait, run)
            return self.present(self._value(response))

        def sync_tool(*args: Any, **kwargs: Any) -> Any:
            return finish(dispatch(BLOCKING, args, kwargs))

        async def async_tool(*args: Any, **kwargs: Any) -> Any:
            return await dispatch(AWAITING, args, kwargs)

        wrapper = functools.wraps(real)(async_tool if _is_async(real) else sync_tool)
        for name in ("name", "description", "args_schema"):
            if hasattr(real, name):
                setattr(wrapper, name, getattr(real, name))
        setattr(wrapper, _REAL, (wrapper, real))
        return wrapper

    def _value(self, response: Any) -> Any:
        try:
            return mock_result(response, "raises")
        except MockToolError as error:
            if registry.error_channel(self.tool) == "raises":
                if self.raised:
                    raise self.raised(error) from error
                raise
            return self.failure(error) if self.failure else {"error": error.message}

    def _call(
        self, parameters: Collection[Parameter], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> ToolCall:
        kinds = {p.kind for p in parameters}
        named = {p.name: p for p in parameters if p.kind not in _VARIADIC}
        positions = [p.name for p in parameters if p.kind in _POSITIONAL]
        if Parameter.VAR_POSITIONAL in kinds and self.tool in registry.handlers:
            positions += [n for n in registry.handlers[self.tool].parameters if n not in named]
        positions += [f"arg{index + 1}" for index in range(len(positions), len(args))]
        given = dict(zip(positions, args, strict=False))
        repeated = [f"second {name}" for name in kwargs if name in given]
        given |= kwargs
        closed = kinds.isdisjoint(_VARIADIC)
        missing = [n for n, p in named.items() if p.default is p.empty and n not in given]
        unknown = repeated + [name for name in given if closed and name not in named]
        defaults = {n: p.default for n, p in named.items() if p.default is not p.empty}
        defaults |= self.schema_defaults()
        return ToolCall(
            self.tool,
            {name: value for name, value in given.items() if self.is_argument(name)},
            call_id.get(),
            self.mode,
            defaults | {name: value for name, value in given.items() if not self.is_argument(name)},
            frozenset(named) if closed else None,
            wrong_arguments(self.tool, missing, unknown) if missing or unknown else "",
        )


def unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """The real function, so that routing a tool twice does not record its calls twice."""
    # `functools.wraps` copies the mark onto the agent's own decorators, which must stay.
    wrapper, real = getattr(function, "__dict__", {}).get(_REAL, (None, None))
    return real if wrapper is function else function


def _is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        signature = _ANY_ARGUMENTS
    return list(signature.parameters.values())
