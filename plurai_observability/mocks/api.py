"""What a harness calls to mock its tools: `mock`, `observe`, `mock_wrap` and `apply_mocks`."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast, get_args

from plurai_observability.mocks.errors import Failure
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.handlers import DETECT, Handler, Observer
from plurai_observability.mocks.integration import owner_of
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.routes import Route
from plurai_observability.records.config import ToolDescriptor, ToolMode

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


Tool = TypeVar("Tool")


def mock_wrap(func: Tool, mode: str | None = None, failure: Failure | None = None) -> Tool:
    """A stand-in for one tool, whose calls go through the mock engine.

    `mode` is "mock", "observe" or "real", which returns the tool unchanged. Left out, it is the
    config's, or "mock". `failure` builds the failure value of a tool whose `error_channel` is
    `returns`; without it that value is `{"error": message}`.
    """
    name = tool_name(func)
    chosen = choose_mode(name, mode)
    if not (owner := owner_of(func)):
        tool_gate.guard(name, func, failure)
    if chosen == "real":
        return func
    if owner:
        return cast(Tool, owner[0].route_tool(func, chosen, failure, copy=True))
    return cast(Tool, Route(tool=name, mode=chosen, failure=failure).wrap(cast(Any, func)))


def apply_mocks(module: object, mock_config: Mapping[str, str]) -> list[str]:
    """Routes each named tool of `module` by its mode, and returns the names that it patched.

    A framework's tool object is changed in place, which covers the lists that already hold it.
    """
    if isinstance(module, str | Mapping | list | tuple):
        raise TypeError(
            f"apply_mocks takes an imported module, not a {type(module).__name__}. Import the "
            "module that defines the tools, or replace each tool with mock_wrap(tool)."
        )
    if not isinstance(mock_config, Mapping):
        raise TypeError('apply_mocks takes a mode for each tool, as in {"get_order": "mock"}.')
    patched = []
    for name, mode in mock_config.items():
        tool: Any = getattr(module, name, None)
        owner = owner_of(tool)
        # One map of modes may be applied to several modules, each with some of the tools.
        reached = name in registry.routed and name not in registry.unreached
        chosen = choose_mode(owner[1] if owner else name, mode)
        if not owner and (not callable(tool) or isinstance(tool, type)):
            if not reached:
                registry.unreached.add(name)
            continue
        if not owner:
            tool_gate.guard(name, tool)
        if chosen == "real":
            continue
        if owner:
            owner[0].route_tool(tool, chosen, None, copy=False)
        else:
            wrapper = Route(tool=name, mode=chosen).wrap(tool)
            setattr(module, name, staticmethod(wrapper) if _is_static(module, name) else wrapper)
        registry.unreached.discard(name)
        patched.append(name)
    return patched


def _is_static(owner: object, name: str) -> bool:
    """Whether it is an attribute of a class that is called without an instance."""
    return isinstance(owner, type) and isinstance(
        inspect.getattr_static(owner, name, None), staticmethod | classmethod
    )


def tool_name(tool: object) -> str:
    if owner := owner_of(tool):
        return owner[1]
    for name in (getattr(tool, "name", None), getattr(tool, "__name__", None)):
        if isinstance(name, str) and callable(tool):
            return name
    if isinstance(tool, functools.partial):
        return tool_name(tool.func)
    raise TypeError(
        f"Cannot route {tool!r}: a tool is a function, a callable with a name, or a tool "
        "object of a supported framework. For any other, wrap the function that it is built from."
    )


def choose_mode(tool: str, mode: str | None) -> ToolMode:
    if mode is not None and mode not in get_args(ToolMode):
        raise ValueError(
            f'Tool {tool} has the mode {mode!r}. Use "mock", "observe", "real" or "model".'
        )
    registry.unreached.discard(tool)
    registry.routed[tool] = cast(ToolMode, mode) or registry.default_mode(tool)
    return registry.routed[tool]
