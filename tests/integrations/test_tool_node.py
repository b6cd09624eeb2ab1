"""MockToolNode beside LangGraph's own ToolNode."""

import asyncio
from typing import Annotated

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import InjectedToolCallId, StructuredTool, Tool, tool
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, create_react_agent
from langgraph.types import Command, interrupt

import plurai

pytestmark = pytest.mark.usefixtures("session")

VALUES = {"text": "é shipped", "map": {"total": 4.5, "é": None}, "list": [1, 2], "none": None}


@tool
def lookup(kind: str):
    """Returns a value."""
    return VALUES[kind]


@tool(response_format="content_and_artifact")
async def draw(size: int):
    """Returns a caption and a picture."""
    return f"{size} wide", {"pixels": size}


def graph(node, **options):
    builder = StateGraph(MessagesState)
    builder.add_node(node)
    return builder.add_edge(START, "tools").compile(**options)


def asking(*calls):
    listed = [{"name": name, "args": args, "id": f"c{n}"} for n, (name, args) in enumerate(calls)]
    return {"messages": [AIMessage("", tool_calls=listed)]}


def answers(state):
    return [
        (m.name, m.tool_call_id, m.status, m.artifact, m.content) for m in state["messages"][1:]
    ]


@pytest.mark.parametrize("mode", ["mock", "observe", "real"])
def test_its_messages_equal_the_real_nodes(mode):
    plurai.mock("lookup")(lookup.func)
    plurai.mock("draw")(draw.coroutine)
    plain = [("lookup", {"kind": kind}) for kind in VALUES] + [("missing", {})]
    ours = graph(plurai.MockToolNode([lookup, draw], {"lookup": mode, "draw": mode}))
    theirs = graph(ToolNode([lookup, draw]))
    assert answers(ours.invoke(asking(*plain))) == answers(theirs.invoke(asking(*plain)))
    both = [*plain, ("draw", {"size": 3})]
    awaited = [answers(asyncio.run(app.ainvoke(asking(*both)))) for app in (ours, theirs)]
    assert awaited[0] == awaited[1]
    assert [event["call_id"] for event in plurai.get_events()][:4] == ["c0", "c1", "c2", "c3"]


def test_a_failed_call_is_a_message_and_later_calls_see_earlier_writes(session):
    @plurai.mock("lookup")
    def handler(kind):
        if plurai.world_state.get_entity("o1") is None:
            raise plurai.MockToolError("gone")
        plurai.world_state.apply({"o1": None})
        return "taken"

    state = asking(("lookup", {"kind": "a"}), ("lookup", {"kind": "b"}), ("lookup", {}))
    taken, gone, malformed = answers(graph(plurai.MockToolNode([lookup])).invoke(state))
    assert (taken[2:], gone[2:]) == (("success", None, "taken"), ("error", None, "Error: gone"))
    assert malformed[2] == "error" and "kind" in malformed[4]
    assert session.faults == []


def test_the_name_and_the_messages_key_can_be_chosen():
    node = plurai.MockToolNode([lookup], {"lookup": "real"}, name="act", messages_key="chat")
    update = node.invoke({"chat": asking(("lookup", {"kind": "list"}))["messages"]})
    assert (node.name, update["chat"][0].content) == ("act", "[1, 2]")


def test_injected_state_is_not_supplied(session):
    @tool
    def count(label: str, state: Annotated[dict, InjectedState]):
        """Counts the messages."""

    plurai.mock("count")(lambda label: label)
    state = asking(("count", {"label": "x"}))
    assert answers(graph(plurai.MockToolNode([count])).invoke(state))[0][4] == "x"
    real = graph(plurai.MockToolNode([count], {"count": "real"}))
    assert answers(real.invoke(state))[0][2] == "error"
    assert "injected state" in session.faults[0].message


def test_an_interrupt_in_a_mock_pauses_the_graph(session):
    plurai.mock("lookup")(lambda kind: interrupt("Sure?"))
    app = graph(plurai.MockToolNode([lookup]), checkpointer=MemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    assert (
        app.invoke(asking(("lookup", {"kind": "a"})), config)["__interrupt__"][0].value == "Sure?"
    )
    assert answers(app.invoke(Command(resume="yes"), config))[0][4] == "yes"
    assert [event.status for event in session.events] == ["interrupted", "ok"]
    assert session.faults == []


@pytest.mark.filterwarnings("ignore:create_react_agent")
def test_a_prebuilt_agent_takes_it_in_place_of_a_tool_node():
    class Model(GenericFakeChatModel):
        def bind_tools(self, tools):
            assert [offered.args for offered in tools] == [lookup.args]
            return self

    @plurai.mock("lookup")
    def handler(kind):
        raise plurai.MockToolError("gone")

    model = Model(messages=iter([*asking(("lookup", {"kind": "a"}))["messages"], "Sorry."]))
    state = create_react_agent(model, plurai.MockToolNode([lookup])).invoke({"messages": "hi"})
    assert [message.content for message in state["messages"][2:]] == ["Error: gone", "Sorry."]


def test_a_tool_that_takes_one_text_reaches_its_mock():
    plurai.mock("search")(lambda query: query.upper())
    node = plurai.MockToolNode([Tool("search", lambda query: "real", "Searches.")])
    assert answers(graph(node).invoke(asking(("search", {"__arg1": "tea"}))))[0][4] == "TEA"


def test_a_tools_own_error_messages_are_kept():
    @plurai.mock("lookup")
    def handler(kind):
        raise plurai.MockToolError("gone")

    handling = {"handle_tool_error": "Try later.", "handle_validation_error": "Name a kind."}
    node = plurai.MockToolNode([StructuredTool.from_function(lookup.func, **handling)])
    state = graph(node).invoke(asking(("lookup", {"kind": "a"}), ("lookup", {})))
    assert [answer[2::2] for answer in answers(state)] == [("error", m) for m in handling.values()]


def test_a_handler_may_ask_for_the_call_id_and_the_config():
    @tool
    def hand_over(tool_call_id: Annotated[str, InjectedToolCallId]):
        """Hands over."""

    plurai.mock("hand_over")(lambda tool_call_id, config: tool_call_id + config["metadata"]["m"])
    app = graph(plurai.MockToolNode([hand_over]))
    assert answers(app.invoke(asking(("hand_over", {})), {"metadata": {"m": "!"}}))[0][4] == "c0!"


def test_a_handler_with_a_misnamed_parameter_is_not_the_agents_mistake(session):
    plurai.mock("lookup")(lambda type: type)
    graph(plurai.MockToolNode([lookup])).invoke(asking(("lookup", {"kind": "a"})))
    (fault,) = session.faults
    assert fault.owner == "harness" and "it needs type" in fault.message
