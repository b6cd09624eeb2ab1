"""The workload's agent as a LangGraph graph, with a checkpointer and no model."""

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph

import plurai

REPLY = ("Your order is open, and I have made a note of that. " * 4)[:200]


@plurai.mock("lookup")
def lookup(key: str):
    """Looks an order up."""
    return plurai.world_state.get_entity(key)["status"]


@plurai.mock("write")
def write(key: str, value: str):
    """Saves a note."""
    plurai.world_state.apply({key: {"note": value}})
    return "ok"


def agent(state):
    last = state["messages"][-1]
    if last.type == "tool":
        return {"messages": [AIMessage(REPLY)]}
    key = last.content.split()[-1]
    calls = [
        {"name": "lookup", "args": {"key": key}, "id": f"lookup-{key}"},
        {"name": "write", "args": {"key": key, "value": "open"}, "id": f"write-{key}"},
    ]
    return {"messages": [AIMessage("", tool_calls=calls)]}


def after_agent(state):
    return "tools" if state["messages"][-1].tool_calls else END


builder = StateGraph(MessagesState).add_node(agent).add_node(plurai.MockToolNode([lookup, write]))
builder.add_edge(START, "agent").add_edge("tools", "agent")
app = builder.add_conditional_edges("agent", after_agent).compile(checkpointer=MemorySaver())


def invoke_agent(payload, config):
    return app.invoke(payload, config)
