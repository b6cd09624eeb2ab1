"""Routes LangChain tool objects, keeping their validation, callbacks and output format."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from plurai_observability.integrations.providers import class_names
from plurai_observability.mocks.errors import Failure, MockToolError
from plurai_observability.mocks.integration import ErrorKind, Integration
from plurai_observability.mocks.routes import Route
from plurai_observability.records.config import ToolMode

_FRAMEWORK_PARAMETERS = ("callbacks", "run_manager")


_PROVIDER_ERRORS = frozenset(
    f"Model{kind}Error"
    for kind in ("Authentication", "PermissionDenied", "RateLimit", "API", "Connection", "Timeout")
)


class LangChain(Integration):
    def tool_name(self, tool: Any) -> str | None:
        return str(tool.name) if is_langchain_tool(tool) else None

    def route_tool(self, tool: Any, mode: ToolMode, failure: Failure | None, *, copy: bool) -> Any:
        routed = tool.model_copy() if copy else tool
        route_in_place(routed, mode, failure)
        return routed

    def tool_error(self, tool: Any, error: MockToolError) -> Exception | None:
        """A tool with `handle_tool_error` recovers only from LangChain's own exception."""
        from langchain_core.tools import ToolException

        return ToolException(error.message) if tool.handle_tool_error else None

    def classify(self, error: BaseException) -> ErrorKind | None:
        names = class_names(error, ("langchain_core",))
        if "ContextOverflowError" in names:
            return "bad_request"
        return "provider" if names & _PROVIDER_ERRORS else None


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
    offered: Callable[[], dict[str, Any]] = dict,
) -> None:
    """`offered` gives the framework's values to a handler, for a tool with no body to take them."""
    bodies = _bodies(tool)
    has_json_schema = isinstance(tool.args_schema, dict)

    @functools.cache
    def arguments() -> dict[str, Any]:
        # Building a schema is slow, so it waits for the first call.
        return dict(tool.args_schema.get("properties", {}) if has_json_schema else tool.args)

    @functools.cache
    def named_by_body() -> set[str]:
        return {name for body in bodies.values() for name in inspect.signature(body).parameters}

    def is_argument(name: str) -> bool:
        if tool.args_schema is None and hasattr(tool, "func"):
            return name not in _FRAMEWORK_PARAMETERS
        if has_json_schema and name not in named_by_body():
            # LangChain passes on all that the model wrote, whether or not the schema lists it.
            return True
        # `arg1` is the one text of a tool whose schema names no field.
        return name in arguments() or name == "arg1"

    def supplied() -> dict[str, Any]:
        own = {name: value for name, value in offered().items() if name not in arguments()}
        # In a JSON Schema, `true` stands for an argument of any type.
        described = ((name, arg) for name, arg in arguments().items() if isinstance(arg, dict))
        return own | {name: arg["default"] for name, arg in described if "default" in arg}

    def schema_names() -> list[str] | None:
        takes_others = has_json_schema and tool.args_schema.get("additionalProperties")
        if tool.args_schema is None or takes_others or not arguments():
            return None
        return list(arguments())

    def present(value: Any) -> Any:
        if tool.response_format != "content_and_artifact":
            return render(value)
        content, artifact = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
        return render(content), artifact

    route = Route(
        tool=tool.name,
        mode=mode,
        failure=failure,
        raised=functools.partial(LangChain().tool_error, tool),
        is_argument=is_argument,
        supplied=supplied,
        schema_names=schema_names,
        present=present,
    )
    for name, body in bodies.items():
        object.__setattr__(tool, name, route.wrap(body, awaited=name in ("coroutine", "_arun")))


def _bodies(tool: Any) -> dict[str, Callable[..., Any]]:
    names = [name for name in ("func", "coroutine") if getattr(tool, name, None)]
    if not names:
        # The inherited `_arun` only calls `_run` in a thread.
        has_own_async = not type(tool)._arun.__module__.startswith("langchain_core")
        names = ["_run", "_arun"] if has_own_async else ["_run"]
    return {name: getattr(tool, name) for name in names}
