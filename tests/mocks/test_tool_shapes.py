"""The many ways in which people write a tool, each routed to its mock."""

import asyncio
import functools
import inspect
import types
from typing import Annotated

import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, tool
from langgraph.prebuilt import InjectedState, ToolNode

import plurai
from plurai_observability.mocks.gate import ToolGate, tool_gate
from plurai_observability.mocks.registry import registry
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


@pytest.fixture
def in_a_child(monkeypatch):
    for name, value in vars(ToolGate()).items():
        monkeypatch.setattr(tool_gate, name, value)
    tool_gate.is_own, tool_gate.in_turn = lambda file: file == __file__, True


@pytest.mark.parametrize(
    "hold",
    [
        lambda function: function,
        closure,
        functools.partial,
        functools.cache,
        lambda f: tool(f).invoke,
    ],
)
def test_a_reference_that_was_taken_earlier_reaches_the_mock(hold, in_a_child):
    def find(key: str):
        """Finds a thing."""
        return "real"

    held = hold(find)
    plurai.apply_mocks(types.SimpleNamespace(find=find), MODES)
    assert (held("a"), recorded()) == ("mock a", [{"key": "a"}])
    assert str(inspect.signature(find)) == "(key: str)"


def test_outside_a_child_the_real_function_is_left_as_it_is():
    plurai.apply_mocks(types.SimpleNamespace(find=find), MODES)
    assert find("a") == "real"
