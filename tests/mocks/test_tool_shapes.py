"""The many ways in which people write a tool, each routed to its mock."""

import asyncio
import functools
import sys
import types
from typing import Annotated
from unittest.mock import MagicMock

import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, tool
from langgraph.prebuilt import InjectedState, ToolNode

import plurai
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.stale import stale_references
from tests.integrations.test_tool_node import answers, asking, graph

MODES = {"find": "mock"}


@pytest.fixture(autouse=True)
def mocked(session):
    plurai.mock("find")(lambda key: f"mock {key}")


def find(key: str):
    """Finds a thing."""
    return "real"


def recorded():
    return [event["args"] for event in plurai.get_events()]


@pytest.mark.parametrize(
    "method",
    [lambda self, key: "real", staticmethod(find), classmethod(lambda cls, key: "real")],
)
def test_every_kind_of_method_is_patched_on_its_class(method):
    owner = type("Tools", (), {"find": method})
    plurai.apply_mocks(owner, MODES)
    assert (owner().find("a"), recorded()) == ("mock a", [{"key": "a"}])


def test_an_async_tool_behind_a_plain_decorator_is_still_awaited():
    async def find(key): ...

    async def agent():
        return await plurai.mock_wrap(functools.wraps(find)(lambda key: find(key)))("a")

    assert asyncio.run(agent()) == "mock a"
    blocking = functools.wraps(find)(lambda key: asyncio.run(find(key)))
    assert plurai.mock_wrap(blocking)("b") == "mock b"


def test_an_async_body_that_calls_the_sync_one_is_one_call():
    class Find(BaseTool):
        name: str = "find"
        description: str = "Finds a thing."

        def _run(self, key: str):
            return "real"

        async def _arun(self, key: str):
            return self._run(key)

    module = types.SimpleNamespace(find=Find())
    plurai.apply_mocks(module, {"find": "observe"})
    assert asyncio.run(module.find.ainvoke({"key": "a"})) == "real"
    assert recorded() == [{"key": "a"}]


@pytest.mark.parametrize("schema", [{}, {"properties": {"other": True}}])
def test_arguments_that_a_json_schema_does_not_list_reach_the_mock(schema):
    real = StructuredTool(
        name="find",
        description="Finds a thing.",
        args_schema={"type": "object", "additionalProperties": True, **schema},
        coroutine=lambda **arguments: asyncio.sleep(0, "real"),
    )
    assert asyncio.run(plurai.mock_wrap(real).ainvoke({"key": "a"})) == "mock a"
    assert recorded() == [{"key": "a"}]


def test_what_a_framework_gives_a_plain_function_is_not_the_agents_argument():
    def find(key: str, state: Annotated[dict, InjectedState], config: RunnableConfig):
        """Finds a thing."""

    app = graph(ToolNode([plurai.mock_wrap(find)]))
    assert answers(app.invoke(asking(("find", {"key": "a"}))))[0][4] == "mock a"
    plurai.mock("find")(lambda key, state: len(state["messages"]))
    assert answers(app.invoke(asking(("find", {"key": "b"}))))[0][4] == "1"
    assert recorded() == [{"key": "a"}, {"key": "b"}]


@pytest.mark.parametrize(
    ("module", "modes", "remedy"),
    [
        ("tools", MODES, "an imported module, not a str"),
        ({"find": find}, MODES, "an imported module, not a dict"),
        (types.SimpleNamespace(find=find), ["find"], "a mode for each tool"),
    ],
)
def test_apply_mocks_refuses_what_it_could_never_patch(module, modes, remedy):
    with pytest.raises(TypeError, match=remedy):
        plurai.apply_mocks(module, modes)


def test_a_tool_is_unreached_only_while_nothing_has_routed_it():
    empty = types.SimpleNamespace()
    assert plurai.apply_mocks(types.SimpleNamespace(find=dict), MODES) == []
    plurai.apply_mocks(empty, MODES)
    assert registry.unreached == {"find"}
    plurai.mock_wrap(find)
    assert registry.unreached == set()
    plurai.apply_mocks(empty, MODES)
    assert registry.unreached == set()


def closure(function):
    return lambda key: function(key)


@pytest.mark.parametrize(
    "hold",
    [
        lambda function: function,
        lambda function: [{"name": "find", "function": function}],
        lambda function: types.SimpleNamespace(tools={function}),
        lambda function: type("Agent", (), {"__module__": "agent", "tools": [function]}),
        lambda function: lambda key, find=function: find(key),
        closure,
        functools.partial,
        functools.cache,
        lambda function: graph(ToolNode([tool(function)])),
    ],
)
def test_the_real_function_is_found_wherever_the_agent_keeps_it(hold, monkeypatch):
    module = types.SimpleNamespace(find=find)
    monkeypatch.setitem(sys.modules, "agent", module)
    plurai.apply_mocks(module, MODES)
    module.held = hold(module.find)
    assert stale_references(["agent"], "simulate") == {}
    module.held = hold(find)
    assert stale_references(["agent"], "simulate") == {"find": "agent.held"}


def test_a_stub_or_a_harness_that_keeps_the_real_function_is_not_stale(monkeypatch):
    stub, tools = MagicMock(), types.SimpleNamespace(find=find)
    harness = types.SimpleNamespace(stub=stub, real_find=find, handler=closure(find))
    monkeypatch.setitem(sys.modules, "simulate", harness)
    plurai.mock("find")(harness.handler)
    plurai.apply_mocks(stub, {"query": "mock"})
    plurai.apply_mocks(tools, MODES)
    assert stale_references(["simulate"], "simulate") == {}
