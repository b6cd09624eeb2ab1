"""Finds an agent's tools: those that its integration lists, and a graph's plain functions."""

import functools
import inspect
import re
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from plurai_observability.authoring.starting.agents import Holder, Tool
from plurai_observability.authoring.starting.tool_errors import returns_its_errors
from plurai_observability.harness.adapting import integration_of
from plurai_observability.integrations.references import Reach, is_a, is_own
from plurai_observability.mocks.listing import ListedTool
from plurai_observability.util.errors import UsageError

Functions = dict[str, FunctionType]
"""Tools that are plain functions, which the graph's own code calls."""


async def listed(first: object) -> tuple[list[Tool], list[str]]:
    """The tools of an agent and of every agent that it leads to, and notes for the user."""
    agents, notes = [first], []
    tools: dict[str, Tool] = {}
    for agent in agents:
        integration = integration_of(agent)
        if integration is None or (listing := await integration.list_tools(agent)) is None:
            continue
        notes += listing.notes
        further = [each for lead in listing.leads_to for each in _agents_behind(lead)]
        for tool in listing.tools:
            tools.setdefault(tool.name, _tool(tool))
            if called := [each for each in _agents_behind(tool.function) if each is not agent]:
                further += called
                notes.append(
                    f"{tool.name} calls another agent. To play that agent, give {tool.name} "
                    "mode: real in the config; that agent's tools stay mocked."
                )
        for each in further:
            if not any(each is known for known in agents):
                agents.append(each)
    return list(tools.values()), list(dict.fromkeys(notes))


def _agents_behind(value: object) -> list[object]:
    if integration_of(value):
        return [value]
    return [each for each in Reach(value).objects if integration_of(each)]


def plain_functions(reach: Reach, known: list[Tool]) -> tuple[list[Tool], Functions, list[str]]:
    """A graph's tools that are plain functions, their code, and the names that have no code."""
    taken = {tool.name for tool in known} | {v.name for v in reach.objects if is_a(v, "BaseTool")}
    tools, offered_only = [], []
    functions: Functions = {}
    for schema in (*_offered(reach), *map(_schema, _bound_in_a_node(reach))):
        if (name := schema["name"]) in taken:
            continue
        taken.add(name)
        if (function := _function_named(name, reach)) is None:
            offered_only.append(name)
        else:
            functions[name] = function
            parameters = schema.get("parameters") or schema.get("input_schema") or {}
            tools.append(_tool(ListedTool(name, schema.get("description"), parameters, function)))
    return tools, functions, offered_only


def take_away(functions: Functions, tools: list[Tool]) -> None:
    """Replaces each function wherever a module holds it, as the harness will."""
    for tool in (tool for tool in tools if tool.name in functions):
        real = functions[tool.name]
        stand_in = functools.wraps(real)(lambda *args, **kwargs: None)
        for holder, container, key in list(_entries()):
            if container[key] is real:
                container[key] = stand_in
                tool.holders.append(holder)


def require_gone(functions: Functions, tools: list[Tool], reach: Reach) -> None:
    reached = set(map(id, reach.objects))
    held = {tool.name for tool in tools if tool.holders}
    if stuck := [name for name, f in functions.items() if id(f) in reached or name not in held]:
        raise UsageError(
            f"the graph calls {', '.join(stuck)} from a place that no harness can reach, so the "
            "real code would run. Make each a LangChain @tool, or keep it in a module's variable "
            "or dict."
        )


def type_name(annotation: Any) -> str:
    if annotation is inspect.Parameter.empty:
        return "Any"
    text = getattr(annotation, "__forward_arg__", annotation)
    text = text if isinstance(text, str) else inspect.formatannotation(text)
    return re.sub(r"(?:[\w<>]+\.)+(?=\w)", "", text)


def _schema(tool: Any) -> dict[str, Any]:
    from langchain_core.utils.function_calling import convert_to_openai_function

    return convert_to_openai_function(tool)


def _tool(tool: ListedTool) -> Tool:
    returns = getattr(tool.function, "__annotations__", {}).get("return", inspect.Parameter.empty)
    return Tool(
        name=tool.name,
        description=inspect.cleandoc(str(tool.description or "")) or tool.name,
        parameters=tool.parameters,
        returns=None if returns is inspect.Parameter.empty else type_name(returns),
        returns_its_errors=returns_its_errors(tool.function),
        module=getattr(tool.function, "__module__", None),
        function=getattr(tool.function, "__qualname__", None),
    )


def _offered(reach: Reach) -> Iterator[dict[str, Any]]:
    """The tool definitions that are bound to a model or kept for an SDK's request."""
    for value in reach.objects:
        if type(value) is dict and isinstance(value.get("name"), str):
            schema = value.get("parameters", value.get("input_schema"))
            if isinstance(schema, dict) and "properties" in schema:
                yield value


def _bound_in_a_node(reach: Reach) -> Iterator[FunctionType]:
    """A node that binds its tools when it runs has no definitions yet, only a list of functions."""
    if reach.names.isdisjoint(("bind_tools", "ToolNode", "create_agent", "create_react_agent")):
        return
    for value in reach.objects:
        if type(value) in (list, dict):
            items = list(value.values() if type(value) is dict else value)
            if all(_is_own_function(item) or is_a(item, "BaseTool") for item in items):
                yield from (f for f in items if _is_own_function(f) and f.__name__.isidentifier())


def _function_named(name: str, reach: Reach) -> FunctionType | None:
    tables = (value[name] for value in reach.objects if type(value) is dict and name in value)
    everywhere = (*reach.objects, *(container[key] for _, container, key in _entries()))
    candidates = (
        *(value for value in tables if type(value) is FunctionType),
        *(value for value in everywhere if _is_own_function(value) and value.__name__ == name),
    )
    return next(iter(candidates), None)


def _is_own_function(value: Any) -> bool:
    return type(value) is FunctionType and is_own(value.__module__)


def _entries() -> Iterator[tuple[Holder, Any, Any]]:
    """Each variable of the user's modules, and each entry of those that are dicts or lists."""
    for module in filter(is_own, list(sys.modules)):
        if module.startswith(("plurai", "__")):
            continue
        variables = vars(sys.modules[module])
        for variable, value in list(variables.items()):
            if variable.startswith("__"):
                continue
            yield Holder(module=module, variable=variable), variables, variable
            keys = range(len(value)) if type(value) is list else ()
            for key in value if type(value) is dict else keys:
                if type(key) in (str, int):
                    yield Holder(module=module, variable=variable, key=key), value, key
