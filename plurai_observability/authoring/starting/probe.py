"""The child process of `init --from`: builds the agent and describes it.

The first request to a model, or call of a framework's tool, ends this process before it is made.
"""

import asyncio
import contextlib
import inspect
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import partial, reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from dotenv import load_dotenv

from plurai_observability.authoring.starting import tool_search
from plurai_observability.authoring.starting.agents import Agent, Target
from plurai_observability.harness.adapting import integration_of
from plurai_observability.integrations.references import from_graph, is_a, is_own
from plurai_observability.integrations.vendor_tracing import set_switches, stop_vendor_tracing
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.integration import built_in, registered, start_integrations
from plurai_observability.records.config import BenchConfig
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import to_json
from plurai_observability.watcher import calls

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

    def refuse(action: str) -> NoReturn:
        problem = (
            f"loading it would {action}, which was stopped. Name the agent or a function that "
            'only builds it, and put trial calls under if __name__ == "__main__".'
        )
        finish({"problem": problem})

    try:
        # First, because libraries read their variables on import.
        load_dotenv(".env", encoding="utf-8-sig")
        _block_models_and_tools(refuse)
        finish(_describe(target))
    except UsageError as error:
        finish({"problem": str(error)})
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_next and _is_ours(frames.tb_frame.f_code.co_filename):
            frames = frames.tb_next
        shown = "".join(traceback.format_exception(type(error), error, frames))
        if re.search(r"(?i)api[ _-]?key", str(error)):
            shown += "Set the key in the environment or in .env. For init, any value will do."
        finish({"problem": f"it cannot be loaded. Fix this first:\n{shown}"})


def _is_ours(file: str) -> bool:
    return file == __file__ or "importlib" in file


def _block_models_and_tools(refuse: Callable[[str], NoReturn]) -> None:
    class NoCalls(calls.CallLog):
        def call_started(self, call: calls.WatchedCall, headers: Mapping[str, str]) -> None:
            refuse("call a model")

    def no_tool(tool: str, args: dict[str, Any]) -> NoReturn:
        refuse(f"run the tool {tool!r}")

    calls.install(NoCalls)
    # The gate is closed until it can tell the user's files, and none is searched here.
    tool_gate.is_own = lambda file: False
    tool_gate.mode_now = no_tool  # type: ignore[method-assign]
    start_integrations(BenchConfig(), registered())
    set_switches()
    stop_vendor_tracing()


def _describe(target: Target) -> Agent:
    agent = Agent(target=target)
    named = partial(_look_up, _import(target.module), target.attribute)
    built = _build(agent, named())
    agent.is_adapted = integration_of(built) is not None
    if not agent.is_adapted:
        agent.notes.append(_no_integration(agent, built))
        return agent
    agent.tools, agent.notes = _loop.run_until_complete(tool_search.listed(built))
    if is_a(built, "CompiledStateGraph"):
        _describe_graph(agent, built, lambda: _build(agent, named()))
    agent.tools.sort(key=lambda tool: tool.name)
    return agent


def _no_integration(agent: Agent, value: object) -> str:
    kind = value if isinstance(value, type) else type(value)
    package = kind.__module__.partition(".")[0]
    if package in sys.stdlib_module_names:
        verb = "is" if agent.build == "ready" else "returns"
        raise UsageError(
            f"it {verb} a {kind.__name__}, which is no agent. Name the agent, or a function that "
            "builds it. For a loop of your own, leave out --from and edit the sample's simulate.py."
        )
    bases = (each.__module__ for each in kind.__mro__ if not is_own(each.__module__))
    framework = next(bases).partition(".")[0]
    origin = "your own code" if framework in sys.stdlib_module_names else framework
    return (
        f"There is no integration for this {kind.__name__} from {origin}, so the harness is the "
        f"generic one: finish its reply function. plurai.adapt takes an agent of "
        f"{built_in().ADAPTED_FRAMEWORKS}."
    )


def _describe_graph(agent: Agent, graph: Any, rebuild: Callable[[], Any]) -> None:
    tools, functions, offered_only = tool_search.plain_functions(from_graph(graph), agent.tools)
    if functions:
        tool_search.take_away(functions, tools)
        tool_search.require_gone(functions, tools, from_graph(rebuild()))
    agent.tools += tools
    agent.notes += [
        f"The model is offered {name}, and no code for it was found. If a node runs some, route "
        "that with plurai.mock_wrap."
        for name in offered_only
    ]
    agent.outside_store = graph.store is not None and not is_a(graph.store, "InMemoryStore")
    agent.notes += [
        f"The harness puts one in memory in place of the graph's {type(own).__name__}."
        for own in (graph.checkpointer, graph.store)
        if type(own).__name__ not in ("NoneType", "bool", "InMemorySaver", "InMemoryStore")
    ]
    _describe_inputs(agent, graph)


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
    agents = [name for name, value in vars(module).items() if integration_of(value)]
    cause = f"{module.__name__} has no {attribute}." if attribute else "no agent is named."
    example = f"{module.__name__}:{agents[-1] if agents else 'agent'}"
    raise UsageError(f"{cause} Name an agent, or a function that builds one, as in {example}.")


def _is_function(value: Any) -> bool:
    """Any other object that can be called may be an agent, which a call would set to work."""
    if isinstance(value, partial):
        return _is_function(value.func)
    return inspect.isfunction(value) or inspect.ismethod(value) or is_a(value, "_lru_cache_wrapper")


def _build(agent: Agent, value: Any) -> Any:
    if _is_function(value):
        agent.takes_config = _takes_config(value)
        value = value({"configurable": {}}) if agent.takes_config else value()
        agent.build = "call"
        if integration_of(value):
            # A Pydantic AI agent is a context manager itself.
            pass
        elif inspect.isawaitable(value):
            agent.build, value = "await", _loop.run_until_complete(value)
        elif isinstance(value, contextlib.AbstractAsyncContextManager):
            entering = _held.enter_async_context(value)
            agent.build, value = "enter_async", _loop.run_until_complete(entering)
        elif isinstance(value, contextlib.AbstractContextManager):
            agent.build, value = "enter", _held.enter_context(value)
    if is_a(value, "StateGraph"):
        agent.needs_compiling, value = True, value.compile()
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
    agent.is_pipeline = "messages" not in channels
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
