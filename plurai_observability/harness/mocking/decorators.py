"""`@plurai.mock` and `@plurai.observe`."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from plurai_observability.world.config import ToolDescriptor
from plurai_observability.world.handlers import DETECT, Handler, Observer
from plurai_observability.world.registry import registry

Function = TypeVar("Function", bound=Callable[..., Any])

_DESCRIPTOR_FIELDS = [field.name for field in dataclasses.fields(ToolDescriptor)]


def mock(
    tool_name: str,
    descriptor: Mapping[str, Any] | ToolDescriptor | None = None,
    *,
    input_schema: Any = DETECT,
    output_schema: Any = DETECT,
    **desc_kwargs: Any,
) -> Callable[[Function], Function]:
    """Registers the handler of one tool, and returns the function unchanged.

    The schemas are Pydantic models. They are taken from the handler's one typed parameter and its
    return annotation unless given; None opts out. `desc_kwargs` are descriptor fields.
    """
    _require_name("mock", tool_name)
    given = vars(descriptor) if isinstance(descriptor, ToolDescriptor) else descriptor or {}

    def register(function: Function) -> Function:
        handler = Handler(function, input_schema, output_schema)
        registry.descriptors[tool_name] = _descriptor(tool_name, handler, {**given, **desc_kwargs})
        registry.handlers[tool_name] = handler
        return function

    return register


def observe(
    tool_name: str, capture: Callable[[Any], Any] | None = None
) -> Callable[[Function], Function]:
    """Registers a function that runs after the real tool, to write its result into the world.

    The function names what it wants: `result`, `args`, or any of the tool's own parameters.
    `capture` picks from the real result what the function gets; the agent always gets it whole.
    """
    _require_name("observe", tool_name)

    def register(function: Function) -> Function:
        registry.observers[tool_name] = Observer(function, capture)
        return function

    return register


def _require_name(decorator: str, tool_name: object) -> None:
    if not isinstance(tool_name, str):
        raise TypeError(f'Name the tool: write @plurai.{decorator}("tool_name").')


def _descriptor(tool: str, handler: Handler, given: Mapping[str, Any]) -> ToolDescriptor:
    if unknown := [name for name in given if name not in _DESCRIPTOR_FIELDS]:
        raise TypeError(
            f"The descriptor of {tool} has no field {', '.join(unknown)}. "
            f"Its fields are {', '.join(_DESCRIPTOR_FIELDS)}."
        )
    configured = registry.config.tools.get(tool)
    fields = dict(vars(configured.descriptor)) if configured and configured.descriptor else {}
    fields |= given
    fields["description"] = fields.get("description") or inspect.getdoc(handler.function) or tool
    fields["args"] = fields.get("args") or handler.described_args()
    try:
        return ToolDescriptor(**fields)
    except ValueError as error:
        raise ValueError(f"Tool {tool}: {error}.") from None
