"""`mock_wrap` and `apply_mocks`."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any, TypeVar, cast, get_args

from plurai_observability.harness.mocking.langchain_tools import is_langchain_tool, route_in_place
from plurai_observability.harness.mocking.routes import Failure, Route, unwrapped
from plurai_observability.world.config import ToolMode
from plurai_observability.world.registry import registry

Tool = TypeVar("Tool")


def mock_wrap(func: Tool, mode: str | None = None, failure: Failure | None = None) -> Tool:
    """A stand-in for one tool, whose calls go through the mock engine.

    `mode` is "mock", "observe" or "real", which returns the tool unchanged. Left out, it is the
    config's, or "mock". `failure` builds the failure value of a tool whose `error_channel` is
    `returns`; without it that value is `{"error": message}`.
    """
    name = tool_name(func)
    chosen = choose_mode(name, mode)
    if chosen == "real":
        return func
    if is_langchain_tool(func):
        copied: Tool = cast(Any, func).model_copy()
        route_in_place(copied, chosen, failure)
        return copied
    return cast(Tool, Route(tool=name, mode=chosen, failure=failure).wrap(cast(Any, func)))


def apply_mocks(module: object, mock_config: Mapping[str, str]) -> list[str]:
    """Routes each named tool of `module` by its mode, and returns the names that it patched.

    A LangChain tool is changed in place, which also covers the lists that already hold it.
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
        tool = getattr(module, name, None)
        in_place = is_langchain_tool(tool)
        # One map of modes may be applied to several modules, each with some of the tools.
        reached = registry.routed.get(name, "real") != "real" and name not in registry.unreached
        chosen = choose_mode(tool_name(tool) if in_place else name, mode)
        if chosen == "real":
            continue
        if in_place:
            route_in_place(tool, chosen)
        elif callable(tool) and not isinstance(tool, type):
            wrapper = Route(tool=name, mode=chosen).wrap(tool)
            setattr(module, name, staticmethod(wrapper) if _is_static(module, name) else wrapper)
            registry.replaced[name] = unwrapped(tool)
        else:
            if not reached:
                registry.unreached.add(name)
            continue
        registry.unreached.discard(name)
        patched.append(name)
    return patched


def _is_static(owner: object, name: str) -> bool:
    """Whether it is an attribute of a class that is called without an instance."""
    return isinstance(owner, type) and isinstance(
        inspect.getattr_static(owner, name, None), staticmethod | classmethod
    )


def tool_name(tool: object) -> str:
    for name in (getattr(tool, "name", None), getattr(tool, "__name__", None)):
        if isinstance(name, str) and (callable(tool) or is_langchain_tool(tool)):
            return name
    if isinstance(tool, functools.partial):
        return tool_name(tool.func)
    raise TypeError(
        f"Cannot route {tool!r}: a tool is a function, a LangChain tool, or a callable with a "
        "name. For another framework's tool object, wrap the function that it is built from."
    )


def choose_mode(tool: str, mode: str | None) -> ToolMode:
    if mode is not None and mode not in get_args(ToolMode):
        raise ValueError(
            f'Tool {tool} has the mode {mode!r}. Use "mock", "observe", "real" or "model".'
        )
    registry.unreached.discard(tool)
    registry.routed[tool] = cast(ToolMode, mode) or registry.default_mode(tool)
    return registry.routed[tool]
