"""`MockToolNode`, a stand-in for LangGraph's ToolNode. LangChain loads only when one is built."""

import functools
import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, Self, cast

from plurai_observability.integrations.langchain import is_langchain_tool, route_in_place
from plurai_observability.mocks.api import choose_mode
from plurai_observability.mocks.errors import MockToolError, error_text
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.routes import call_id
from plurai_observability.mocks.session import HarnessFault, is_control_flow
from plurai_observability.util.json import to_jsonable, to_text

_Call = dict[str, Any]


class MockToolNode:
    """Routes each tool call by its mode in `mock_config`: "mock", "observe" or "real".

    A failed call is a message with `status="error"`. Calls run one after another, and injected
    state, store and runtime arguments are not supplied.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        node: Self = object.__new__(_runnable(cast(Hashable, cls)))
        return node

    def __init__(
        self,
        tools: Sequence[Any],
        mock_config: Mapping[str, str] | None = None,
        *,
        name: str = "tools",
        messages_key: str = "messages",
    ) -> None:
        from langchain_core.tools import tool as make_tool

        self._tools: dict[str, Any] = {}
        modes = mock_config or {}
        for given in tools:
            tool = given if is_langchain_tool(given) else make_tool(given)
            mode = choose_mode(tool.name, modes.get(tool.name))
            # A tool with no schema takes one text, which only its function names.
            keeps_body = mode in ("observe", "real") or _takes_one_text(tool)
            routed = tool.model_copy() if keeps_body else _without_body(tool)
            route_in_place(routed, mode, _raise, _as_json, _offered)
            self._tools[tool.name] = routed
        if unknown := [name for name in modes if name not in self._tools]:
            raise ValueError(
                f"mock_config names {', '.join(unknown)}, and the node has no such tool. "
                f"Its tools are {', '.join(self._tools)}."
            )
        if hasattr(type(self), "tools_by_name"):
            cast(Any, super()).__init__(list(self._tools.values()), name=name)
        self.name = name
        self._messages_key = messages_key

    def invoke(self, input: Any, config: Any = None, **_: Any) -> Any:
        outputs: list[Any] = []
        for call in self._calls(input):
            with self._answering(call, outputs):
                outputs.append(self._tool(call).invoke(call, config))
        return self._update(input, outputs)

    async def ainvoke(self, input: Any, config: Any = None, **_: Any) -> Any:
        outputs: list[Any] = []
        for call in self._calls(input):
            with self._answering(call, outputs):
                outputs.append(await self._tool(call).ainvoke(call, config))
        return self._update(input, outputs)

    def __call__(self, input: Any, config: Any = None) -> Any:
        return self.invoke(input, config)

    def _calls(self, state: Any) -> list[_Call]:
        if _is_call_list(state):
            calls = state
        elif isinstance(state, Mapping) and "tool_call" in state and "__type" in state:
            calls = [state["tool_call"]]
        else:
            messages = state if isinstance(state, list) else _read(state, self._messages_key)
            asking = [message for message in messages or () if hasattr(message, "tool_calls")]
            if not asking:
                raise ValueError(f"The tool node found no AI message under {self._messages_key!r}.")
            calls = asking[-1].tool_calls
        return [{**call, "type": "tool_call"} for call in calls]

    def _tool(self, call: _Call) -> Any:
        if call["name"] not in self._tools:
            raise MockToolError(
                f"{call['name']} is not a valid tool, try one of [{', '.join(self._tools)}]."
            )
        return self._tools[call["name"]]

    @contextmanager
    def _answering(self, call: _Call, outputs: list[Any]) -> Iterator[None]:
        from langchain_core.messages import ToolMessage

        token = call_id.set(call["id"] or "")
        try:
            yield
        except Exception as error:
            if is_control_flow(error):
                raise
            self._refuse_missing_injection(call["name"], error)
            content = _failure_text(call["name"], error)
            outputs.append(
                ToolMessage(content, name=call["name"], tool_call_id=call["id"], status="error")
            )
        finally:
            call_id.reset(token)

    def _refuse_missing_injection(self, name: str, error: Any) -> None:
        if type(error).__name__ != "ValidationError" or name not in self._tools:
            return
        missing = {problem["loc"][0] for problem in error.errors() if problem["type"] == "missing"}
        if injected := missing & _injected_parameters(self._tools[name]):
            HarnessFault(
                f"{name} needs the injected {', '.join(sorted(injected))}, which MockToolNode does "
                "not supply. Mock the tool, or keep ToolNode and use plurai.apply_mocks."
            )

    def _update(self, state: Any, outputs: list[Any]) -> Any:
        def update(messages: list[Any]) -> Any:
            bare = isinstance(state, list) and not _is_call_list(state)
            return messages if bare else {self._messages_key: messages}

        is_message = [hasattr(output, "tool_call_id") for output in outputs]
        if all(is_message):
            return update(outputs)
        return [update([out]) if m else out for out, m in zip(outputs, is_message, strict=True)]


@functools.cache
def _runnable(node_class: type) -> type:
    """A graph awaits `ainvoke` only on a Runnable, and a prebuilt agent takes only a ToolNode."""
    from langchain_core.runnables import Runnable

    if issubclass(node_class, Runnable):
        return node_class
    base: type = Runnable
    with suppress(ImportError):
        from langgraph.prebuilt.tool_node import ToolNode

        # A harness may have put this very class in its place.
        base = ToolNode if isinstance(ToolNode, type) and issubclass(ToolNode, Runnable) else base
    return type(node_class.__name__, (node_class, base), {"__module__": node_class.__module__})


def _takes_one_text(tool: Any) -> bool:
    return tool.args_schema is None and hasattr(tool, "func")


def _offered() -> dict[str, Any]:
    from langchain_core.runnables import ensure_config

    return {"tool_call_id": call_id.get(), "config": ensure_config()}


def _without_body(tool: Any) -> Any:
    """A tool that takes the same arguments from a model, sync or async, and needs no others."""
    from langchain_core.tools import StructuredTool

    def body(**kwargs: Any) -> None: ...
    async def async_body(**kwargs: Any) -> None: ...

    keeps_schema = tool.args_schema is not None and not _injected_parameters(tool)
    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.args_schema if keeps_schema else tool.tool_call_schema,
        response_format=tool.response_format,
        return_direct=tool.return_direct,
        handle_tool_error=tool.handle_tool_error,
        handle_validation_error=tool.handle_validation_error,
        func=body,
        coroutine=async_body,
    )


def _injected_parameters(tool: Any) -> set[str]:
    declared = getattr(tool.args_schema, "model_fields", {})
    return set(declared) - set(getattr(tool.tool_call_schema, "model_fields", declared))


def _as_json(content: Any) -> Any:
    """LangChain would show what `json` cannot write, a Pydantic model say, by its repr."""
    from langchain_core.messages.tool import ToolOutputMixin

    try:
        json.dumps(content)
    except (TypeError, ValueError, RecursionError):
        return content if isinstance(content, ToolOutputMixin) else to_jsonable(content)
    return content


def _failure_text(tool: str, error: Exception) -> str:
    if not isinstance(error, MockToolError):
        return f"Error: {error_text(error)}"
    if registry.error_channel(tool) == "returns":
        return to_text({"error": error.message})
    return f"Error: {error.message}"


def _is_call_list(state: Any) -> bool:
    last = state[-1] if isinstance(state, list) and state else None
    return isinstance(last, dict) and last.get("type") == "tool_call"


def _read(state: Any, key: str) -> Any:
    return state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)


def _raise(error: MockToolError) -> NoReturn:
    raise error
