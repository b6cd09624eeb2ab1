"""The child process of `init --from`: builds the agent and describes it. No tool can run here."""

import asyncio
import contextlib
import inspect
import json
import os
import sys
import traceback
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from dotenv import load_dotenv

from plurai_observability.authoring.starting import tool_search
from plurai_observability.authoring.starting.agents import Agent, Target
from plurai_observability.authoring.starting.graph_walk import Reach, is_a
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_json

_loop = asyncio.new_event_loop()
_held = contextlib.AsyncExitStack()


def main() -> NoReturn:
    target = Target(**json.loads(sys.argv[1]))
    sys.path[:0] = target.roots
    answer = Path(sys.argv[2])
    # An agent's module may parse the command line.
    del sys.argv[1:]

    def finish(found: object) -> NoReturn:
        answer.write_text(to_json(found), encoding="utf-8")
        # No thread of the agent's can hold up the exit, and no `except` can swallow it.
        os._exit(0)

    def refuse_to_run(tool: Any, *args: Any, **kwargs: Any) -> NoReturn:
        problem = (
            f"loading it would run the tool {tool.name!r}, which was stopped. Name the graph or a "
            'function that only builds it, and put trial calls under if __name__ == "__main__".'
        )
        finish({"problem": problem})

    try:
        # First, because libraries read their variables on import.
        load_dotenv(".env", encoding="utf-8-sig")
        base_tool = _library("langchain_core.tools").BaseTool
        base_tool.run = base_tool.arun = refuse_to_run
        finish(_describe(target))
    except UsageError as error:
        finish({"problem": str(error)})
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_next and _is_ours(frames.tb_frame.f_code.co_filename):
            frames = frames.tb_next
        shown = "".join(traceback.format_exception(type(error), error, frames))
        finish({"problem": f"it cannot be loaded. Fix this first:\n{shown}"})


def _is_ours(file: str) -> bool:
    return file == __file__ or "importlib" in file


def _library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise UsageError(
            f"{name.partition('.')[0]} is not installed here. Run plurai in the agent's own "
            "environment."
        ) from None


def _describe(target: Target) -> Agent:
    agent = Agent(target=target)
    module = _import(target.module)
    graph = _build(agent, _look_up(module, target.attribute))
    reach = Reach(graph)
    agent.tools, functions, agent.offered_only = tool_search.find(reach)
    if functions:
        tool_search.take_away(functions, agent.tools)
        rebuilt = _build(agent, _look_up(module, target.attribute))
        tool_search.require_gone(functions, agent.tools, Reach(rebuilt))
    agent.is_async = reach.needs_event_loop or agent.build in ("await", "enter_async")
    agent.asks_for_decisions = reach.asks_for_decisions
    if not isinstance(graph.checkpointer, bool | None):
        agent.checkpointer = type(graph.checkpointer).__name__
    if graph.store is not None and not is_a(graph.store, "InMemoryStore"):
        agent.outside_store = type(graph.store).__name__
    _describe_inputs(agent, graph)
    return agent


def _import(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UsageError(
            f"there is no module {name}. Run this from the agent's project folder, or give its "
            "file, as in src/agent.py:graph."
        ) from None


def _look_up(module: ModuleType, attribute: str) -> Any:
    with contextlib.suppress(AttributeError):
        return reduce(getattr, attribute.split("."), module)
    graphs = [name for name, value in vars(module).items() if is_a(value, "Pregel")]
    cause = f"{module.__name__} has no {attribute}." if attribute else "no agent is named."
    example = f"{module.__name__}:{graphs[0] if graphs else 'graph'}"
    raise UsageError(f"{cause} Name a graph, or a function that builds one, as in {example}.")


def _build(agent: Agent, value: Any) -> Any:
    if callable(value) and not is_a(value, "Pregel", "StateGraph", "Runnable"):
        agent.takes_config = _takes_config(value)
        value = value({"configurable": {}}) if agent.takes_config else value()
        agent.build = "call"
        if inspect.isawaitable(value):
            agent.build, value = "await", _loop.run_until_complete(value)
        elif isinstance(value, contextlib.AbstractAsyncContextManager):
            entering = _held.enter_async_context(value)
            agent.build, value = "enter_async", _loop.run_until_complete(entering)
        elif isinstance(value, contextlib.AbstractContextManager):
            agent.build, value = "enter", _held.enter_context(value)
    if is_a(value, "StateGraph"):
        agent.needs_compiling, value = True, value.compile()
    if not is_a(value, "CompiledStateGraph"):
        verb = "is" if agent.build == "ready" else "returns"
        raise UsageError(
            f"it {verb} a {type(value).__name__}, and --from takes a StateGraph, as create_agent "
            "and create_react_agent build. For any other agent, leave out --from and edit the "
            "sample's simulate.py."
        )
    return value


def _takes_config(factory: Any) -> bool:
    """LangGraph's server hands a factory its config."""
    required = [
        parameter
        for parameter in inspect.signature(factory).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    if len(required) == 1 and (
        required[0].name == "config" or "RunnableConfig" in str(required[0].annotation)
    ):
        return True
    if required:
        raise UsageError(
            f"it needs the arguments {', '.join(parameter.name for parameter in required)}. "
            "Write a function that takes none and calls it, and name that."
        )
    return False


def _describe_inputs(agent: Agent, graph: Any) -> None:
    channels = graph.builder.schemas[graph.builder.input_schema]
    if "__root__" in channels:
        raise UsageError("the graph's state has no fields. Give it a state such as MessagesState.")
    if "messages" in channels:
        agent.history = "replaces" if is_a(channels["messages"], "LastValue") else "appends"
    agent.inputs = {
        name: tool_search.type_name(channel.ValueType)
        for name, channel in channels.items()
        if name != "messages" and is_a(channel, "BaseChannel")
    }
    if graph.context_schema is not None:
        agent.context, agent.required_context = _fields(graph.context_schema)


def _fields(schema: Any) -> tuple[dict[str, str], list[str]]:
    """Of a TypedDict, a dataclass or a Pydantic model: the types, and the required names."""
    if issubclass(schema, dict):
        types = {name: tool_search.type_name(t) for name, t in schema.__annotations__.items()}
        return types, [name for name in types if name in getattr(schema, "__required_keys__", ())]
    named = [p for p in inspect.signature(schema).parameters.values() if p.kind != p.VAR_KEYWORD]
    types = {p.name: tool_search.type_name(p.annotation) for p in named}
    return types, [p.name for p in named if p.default is p.empty]


if __name__ == "__main__":
    main()
