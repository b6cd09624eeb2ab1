"""Routes LangChain tool objects, keeping their validation, callbacks and output format."""

import functools
from collections.abc import Callable
from typing import Any

from plurai_observability.harness.mocking.routes import Failure, Route
from plurai_observability.world.config import ToolMode
from plurai_observability.world.responses import MockToolError

_FRAMEWORK_PARAMETERS = ("callbacks", "run_manager")


def is_langchain_tool(tool: object) -> bool:
    return any(
        kind.__name__ == "BaseTool" and kind.__module__.startswith("langchain")
        for kind in type(tool).__mro__
    )


def route_in_place(
    tool: Any,
    mode: ToolMode,
    failure: Failure | None = None,
    render: Callable[[Any], Any] = lambda content: content,
) -> None:
    # Building a schema is slow, so it waits for the first call.
    arguments = functools.cache(lambda: tool.args)

    def is_argument(name: str) -> bool:
        if tool.args_schema is None and hasattr(tool, "func"):
            return name not in _FRAMEWORK_PARAMETERS
        # `arg1` is the one text of a tool whose schema names no field.
        return name in arguments() or name == "arg1"

    def schema_defaults() -> dict[str, Any]:
        return {name: arg["default"] for name, arg in arguments().items() if "default" in arg}

    def present(value: Any) -> Any:
        if tool.response_format != "content_and_artifact":
            return render(value)
        content, artifact = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
        return render(content), artifact

    route = Route(
        tool=tool.name,
        mode=mode,
        failure=failure,
        raised=_tool_exception if tool.handle_tool_error else None,
        is_argument=is_argument,
        schema_defaults=schema_defaults,
        present=present,
    )
    bodies = [name for name in ("func", "coroutine") if getattr(tool, name, None)]
    if not bodies:
        # The inherited `_arun` only calls `_run` in a thread.
        has_own_async = not type(tool)._arun.__module__.startswith("langchain_core")
        bodies = ["_run", "_arun"] if has_own_async else ["_run"]
    for name in bodies:
        object.__setattr__(tool, name, route.wrap(getattr(tool, name)))


def _tool_exception(error: MockToolError) -> Exception:
    from langchain_core.tools import ToolException

    return ToolException(error.message)
