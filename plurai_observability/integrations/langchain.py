"""Routes LangChain tool objects, keeping their validation, callbacks and output format."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any

from plurai_observability.integrations.providers import class_names
from plurai_observability.integrations.steering import only_steers
from plurai_observability.mocks.dispatch import called_as, setting
from plurai_observability.mocks.errors import Failure, MockToolError
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.integration import ErrorKind, Integration
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.routes import Route, call_id, is_stand_in
from plurai_observability.records.config import BenchConfig, ToolMode
from plurai_observability.util.on_import import after_import

_MCP_ADAPTERS = ("langchain_mcp_adapters", "langchain.mcp")
_FRAMEWORK_PARAMETERS = ("callbacks", "run_manager")


_PROVIDER_ERRORS = frozenset(
    f"Model{kind}Error"
    for kind in ("Authentication", "PermissionDenied", "RateLimit", "API", "Connection", "Timeout")
)


class LangChain(Integration):
    def __init__(self) -> None:
        self._tool_names: set[str] = set()

    def start(self, config: BenchConfig) -> None:
        after_import("langchain_core.tools.base", self._gate_tools)

    def gates_tool(self, name: str) -> bool:
        return name in self._tool_names

    def current_agent(self) -> str | None:
        module = sys.modules.get("langchain_core.runnables.config")
        config = module.var_child_runnable_config.get() if module else None
        metadata = (config.get("metadata") if isinstance(config, dict) else None) or {}
        # In a subgraph, the namespace is `outer node:id|inner node:id`.
        parents = str(metadata.get("langgraph_checkpoint_ns", "")).split("|")[:-1]
        name = metadata.get("lc_agent_name") or (parents and parents[-1].partition(":")[0])
        return str(name) if name and name != "tools" else None

    def _gate_tools(self, module: Any) -> None:
        """Every call of a tool goes through `run` or `arun`, whichever graph or loop makes it."""
        kind = module.BaseTool
        build, run, run_async = kind.__init__, kind.run, kind.arun

        @functools.wraps(build)
        def noting_build(tool: Any, *args: Any, **kwargs: Any) -> None:
            build(tool, *args, **kwargs)
            self._tool_names.add(tool.name)
            registry.real_tools.setdefault(tool.name, tool)

        @functools.wraps(run)
        def gated_run(tool: Any, *args: Any, **kwargs: Any) -> Any:
            with _gated(tool, kwargs):
                return run(tool, *args, **kwargs)

        @functools.wraps(run_async)
        async def gated_run_async(tool: Any, *args: Any, **kwargs: Any) -> Any:
            with _gated(tool, kwargs):
                return await run_async(tool, *args, **kwargs)

        kind.__init__, kind.run, kind.arun = noting_build, gated_run, gated_run_async

    def tool_name(self, tool: Any) -> str | None:
        return str(tool.name) if is_langchain_tool(tool) else None

    def argument_names(self, tool: Any) -> Collection[str] | None:
        return None if isinstance(tool.args_schema, dict) else list(tool.args)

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


@contextlib.contextmanager
def _gated(tool: Any, options: dict[str, Any]) -> Iterator[None]:
    bodies = list(_bodies(tool).values())
    # An MCP tool is gated in the MCP client, where a failure can look like the server's own.
    is_mcp = any(str(getattr(body, "__module__", "")).startswith(_MCP_ADAPTERS) for body in bodies)
    is_routed = any(_is_routed(tool.name, body) for body in bodies)
    if not (is_mcp or is_routed or steers_the_agent(tool)):
        route_in_place(tool, "mock", decide=tool_gate.mode_now)
    with (
        setting(call_id, options.get("tool_call_id") or ""),
        setting(called_as, tool.name if is_mcp else None),
    ):
        yield


def _is_routed(name: str, body: Any) -> bool:
    """Also where the tool only wraps a function of its own name, which the harness has routed."""
    if is_stand_in(body) or tool_gate.is_routed_by_hand(getattr(body, "__func__", body)):
        return True
    code = getattr(inspect.unwrap(body), "__code__", None)
    return (
        tool_gate.has_routed_function(name)
        and code is not None
        and name in code.co_names + code.co_freevars
    )


def steers_the_agent(tool: Any) -> bool:
    """Whether it is a hand-off or the agent's own to-do list, which need no line in the bench."""
    if tool.name in registry.known_tools():
        return False
    if "__handoff_destination" in (tool.metadata or ()):
        return True
    return all(
        getattr(body, "__module__", None) == "langchain.agents.middleware.todo"
        or only_steers(inspect.unwrap(body))
        for body in _bodies(tool).values()
    )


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
    decide: Callable[[str, dict[str, Any]], ToolMode | None] | None = None,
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
        decide=decide,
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
