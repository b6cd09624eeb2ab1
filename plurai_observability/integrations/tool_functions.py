"""Gates a framework's tool in its own function, which several tools may share.

A method of two objects is one function, and so is a function that is offered under two names.
"""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from types import FunctionType
from typing import Any

from plurai_observability.mocks.dispatch import gate_function
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.real_bodies import divert
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.routes import Route, unwrapped

dispatching: ContextVar[str | None] = ContextVar("plurai_dispatching", default=None)
"""The tool that a framework is calling. It tells a shared function whose call this is."""

_routes: dict[FunctionType, dict[str, Route]] = {}


def gate_in_function(tool: str, function: Any, is_argument: Callable[[str], bool]) -> bool:
    """False for a tool that must be gated where it is dispatched.

    That includes a generator, whose body runs only after its call has returned.
    """
    plain: Any = getattr(function, "__func__", function)
    if is_generator(plain) or not gate_function(tool, function, is_argument):
        return False
    if type(plain := unwrapped(plain)) is FunctionType and tool_gate.is_own is not None:
        routes = _routes.setdefault(plain, {})
        if tool not in routes:
            decide = tool_gate.mode_now
            routes[tool] = Route(tool=tool, mode="mock", decide=decide, is_argument=is_argument)
            if len(routes) > 1:
                divert(plain, functools.partial(_by_tool, routes))
    return True


def is_generator(function: Any) -> bool:
    body = inspect.unwrap(function)
    return inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body)


def _by_tool(routes: dict[str, Route], real: FunctionType) -> Callable[..., Any]:
    stand_ins = {tool: route.wrap(real) for tool, route in routes.items()}

    def call(*args: Any, **kwargs: Any) -> Any:
        tool = dispatching.get()
        if tool is None or tool not in stand_ins:
            # The call may be any of these tools', so it is taken for one that must not run.
            tool = max(
                stand_ins, key=lambda each: registry.is_mocked(each) or tool_gate.stops(each)
            )
        return stand_ins[tool](*args, **kwargs)

    return call
