"""Sends the calls of one real function to the mock engine."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, NamedTuple

from plurai_observability.mocks.errors import Failure, MockToolError, mock_result
from plurai_observability.mocks.handlers import MockCall, wrong_arguments
from plurai_observability.mocks.integration import built_in
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import RaisedFailure, active
from plurai_observability.mocks.waiting import AWAITING, BLOCKING, Awaiting, finish, in_event_loop
from plurai_observability.records.config import ToolMode

call_id: ContextVar[str] = ContextVar("plurai_call_id", default="")
"""The model's id for the call being dispatched, where the dispatcher knows it."""

_awaited: "ContextVar[Route | None]" = ContextVar("plurai_awaited_route", default=None)

_REAL = "_plurai_real"
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_FRAMEWORK_TYPE = re.compile(rf"\b({'|'.join(built_in().INJECTED_TYPES)})\b")
_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)


class Mark(NamedTuple):
    """Kept on a stand-in."""

    wrapper: Callable[..., Any]
    real: Callable[..., Any]


@dataclass(kw_only=True)
class Route:
    tool: str
    mode: ToolMode
    decide: Callable[[str, dict[str, Any]], ToolMode | None] | None = None
    """Gives the mode of each call, in place of `mode`. For None, the call runs unrecorded."""
    failure: Failure | None = None
    raised: Callable[[MockToolError], Exception | None] = lambda error: None
    """Builds what the real function would raise, where its caller catches only that."""
    is_argument: Callable[[str], bool] = lambda name: name not in ("self", "cls")
    """False for a parameter that a framework supplies, which is not recorded as the agent's."""
    supplied: Callable[[], dict[str, Any]] = dict
    """What a framework fills in: its own values, and arguments which the agent left out."""
    schema_names: Callable[[], Collection[str] | None] = lambda: None
    """Every argument of a tool whose function takes any, where a schema lists them."""
    mistake: str = ""
    """Why the real tool would refuse this call, for a route that serves only one."""
    present: Callable[[Any], Any] = lambda value: value
    """Gives a mock's value the shape that the real function's caller needs."""

    def wrap(self, function: Callable[..., Any], *, awaited: bool = False) -> Callable[..., Any]:
        """`awaited` says that its caller awaits it, however it is written."""
        real = unwrapped(function)
        decorates_async = _is_async(inspect.unwrap(real))
        # Read at the first call: an agent may have hundreds of tools that a trial never uses.
        parameters: _Parameters | None = None

        async def dispatch(wait: Awaiting, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            nonlocal parameters
            parameters = parameters or _Parameters(real)
            call = self._call(parameters, args, kwargs)
            if self.decide:
                if (mode := self.decide(self.tool, call.args)) is None:
                    value = real(*args, **kwargs)
                    return await wait.value(value) if wait is AWAITING else value
                call.mode = mode
            runs_for_real = call.mode in ("observe", "real")
            run = functools.partial(real, *args, **kwargs) if runs_for_real else None
            response = await active.require_session().call(call, wait, run)
            value = self._value(response)
            return self.present(value)

        def sync_tool(*args: Any, **kwargs: Any) -> Any:
            if decorates_async and in_event_loop():
                # A plain decorator hands the coroutine on; one that runs it cannot do so here.
                return async_tool(*args, **kwargs)
            if _awaited.get() is self and self.mode in ("observe", "real"):
                # The tool's async body calls its sync one: still one call.
                return real(*args, **kwargs)
            return finish(dispatch(BLOCKING, args, kwargs))

        async def async_tool(*args: Any, **kwargs: Any) -> Any:
            token = _awaited.set(self)
            try:
                return await dispatch(AWAITING, args, kwargs)
            finally:
                # A coroutine that is abandoned may be closed from another context.
                with contextlib.suppress(ValueError):
                    _awaited.reset(token)

        wrapper = functools.wraps(real)(async_tool if awaited or _is_async(real) else sync_tool)
        for name in ("name", "description", "args_schema"):
            if hasattr(real, name):
                setattr(wrapper, name, getattr(real, name))
        setattr(wrapper, _REAL, Mark(wrapper, real))
        return wrapper

    def _value(self, response: Any) -> Any:
        if isinstance(response, RaisedFailure):
            raise response.exception
        try:
            return mock_result(response, "raises")
        except MockToolError as error:
            if registry.error_channel(self.tool) == "raises":
                if own := self.raised(error):
                    raise own from error
                raise
            return self.failure(error) if self.failure else {"error": error.message}

    def _call(
        self, parameters: "_Parameters", args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> MockCall:
        named, closed = parameters.named, parameters.closed
        given, repeated = kwargs, []
        if args:
            given = dict(zip(self._positions(parameters, len(args)), args, strict=False))
            repeated = [f"second {name}" for name in kwargs if name in given]
            given |= kwargs
        missing = [name for name in parameters.required if name not in given]
        unknown = repeated + [name for name in given if closed and name not in named]
        arguments, supplied = {}, parameters.defaults | self.supplied()
        for name, value in given.items():
            if name not in parameters.injected and self.is_argument(name):
                arguments[name] = value
            else:
                supplied[name] = value
        listed = () if closed else self.schema_names()
        return MockCall(
            self.tool,
            arguments,
            call_id.get(),
            self.mode,
            supplied,
            None if listed is None else frozenset([*named, *listed]),
            wrong_arguments(self.tool, missing, unknown) if missing or unknown else self.mistake,
        )

    def _positions(self, parameters: "_Parameters", count: int) -> list[str]:
        names = list(parameters.positional)
        if parameters.takes_more and (handler := registry.handlers.get(self.tool)):
            names += [name for name in handler.parameters if name not in parameters.named]
        return names + [f"arg{index + 1}" for index in range(len(names), count)]


class _Parameters:
    """What every call needs to know of a real function's signature."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            signature = _ANY_ARGUMENTS
        self.named: set[str] = set()
        self.positional: list[str] = []
        self.required: list[str] = []
        self.defaults: dict[str, Any] = {}
        self.injected: set[str] = set()
        """Those that a framework fills in, known by their type's name so that none is imported."""
        self.closed, self.takes_more = True, False
        for name, parameter in signature.parameters.items():
            if parameter.kind in _VARIADIC:
                self.closed = False
                self.takes_more |= parameter.kind is Parameter.VAR_POSITIONAL
                continue
            self.named.add(name)
            if parameter.kind in _POSITIONAL:
                self.positional.append(name)
            if parameter.default is Parameter.empty:
                self.required.append(name)
            else:
                self.defaults[name] = parameter.default
            if _FRAMEWORK_TYPE.search(str(parameter.annotation)):
                self.injected.add(name)


def is_stand_in(function: object) -> bool:
    """Whether it is a routed tool, or a decorator around one."""
    return _REAL in getattr(function, "__dict__", {})


def unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """The real function, so that routing a tool twice does not record its calls twice."""
    # `functools.wraps` copies the mark onto the agent's own decorators, which must stay.
    wrapper, real = getattr(function, "__dict__", {}).get(_REAL, (None, None))
    return real if wrapper is function else function


def _is_async(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
