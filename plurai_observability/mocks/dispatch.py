"""What integrations share to put a framework's tool calls through the tool gate."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping
from contextvars import ContextVar
from types import FunctionType
from typing import Any, TypeVar

from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.routes import Route, call_id

T = TypeVar("T")

called_as: ContextVar[str | None] = ContextVar("plurai_called_as", default=None)
"""The name by which the model called a tool, where a framework has renamed it with a prefix."""
acting_agent: ContextVar[str | None] = ContextVar("plurai_acting_agent", default=None)


@contextlib.contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        # A generator or a coroutine that is abandoned may be closed from another context.
        with contextlib.suppress(ValueError):
            variable.reset(token)


async def each_with(variable: ContextVar[Any], value: Any, items: Any) -> AsyncIterator[Any]:
    """Sets the variable while an async generator works, and not while its caller does."""
    async with contextlib.aclosing(items):
        while True:
            with setting(variable, value):
                try:
                    item = await anext(items)
                except StopAsyncIteration:
                    return
            yield item


def gate_function(tool: str, function: object, is_argument: Callable[[str], bool]) -> bool:
    """Gates a tool in its own function, so that all the framework's checks still come first.

    False for a callable that is no plain function or method, which needs `gate_call`.
    """
    plain = getattr(function, "__func__", function)
    if type(plain) is not FunctionType:
        return False
    if not tool_gate.is_routed_by_hand(plain):
        tool_gate.guard(tool, function, is_argument=is_argument)
    return True


async def gate_call(
    tool: str,
    args: Mapping[str, Any],
    real: Callable[[], Awaitable[Any]],
    *,
    model_call_id: str | None = None,
    names: Collection[str] | None = None,
    supplied: Mapping[str, Any] | None = None,
    mistake: str = "",
) -> Any:
    """The value of the mock, or of `real`. A mock's failure is raised, as MockToolError.

    `names` are all the tool's arguments, and `mistake` is why it would refuse these.
    """

    async def body(**_: Any) -> Any:
        with setting(called_as, None):
            return await real()

    route = Route(
        tool=called_as.get() or tool,
        mode="mock",
        decide=tool_gate.mode_now,
        is_argument=lambda name: True,
        supplied=lambda: dict(supplied or {}),
        schema_names=lambda: names,
        mistake=mistake,
    )
    with setting(call_id, model_call_id or call_id.get()):
        return await route.wrap(body)(**args)
