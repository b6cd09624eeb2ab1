"""MockToolNode beside LangGraph's own ToolNode."""

import asyncio
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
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
