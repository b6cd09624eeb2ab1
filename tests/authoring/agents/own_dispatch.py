"""A factory for an uncompiled graph that runs its tools itself, and has no reducer."""

from typing import TypedDict

from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from scripted import Model, for_real


class State(TypedDict):
    messages: list
    customer_id: str


def get_order(order_id: str) -> str:
    """Look up an order."""
    return for_real("get_order")


def _do_refund(order_id):
    return for_real("refund")


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return for_real("weather")


def definition(name):
    return {"name": name, "parameters": {"type": "object", "properties": {"order_id": {}}}}


FUNCTIONS = {"get_order": get_order, "refund": _do_refund}
model = Model().bind_tools([get_order, weather, definition("refund"), definition("escalate")])


def act(state):
    @tool
    def late(order_id: str) -> str:
        """Built only when the node runs."""
        return for_real("late")

    (call,) = state["messages"][-1].tool_calls
    if call["name"] in FUNCTIONS:
        result = FUNCTIONS[call["name"]](**call["args"])
    else:
        result = {"weather": weather, "late": late}[call["name"]].invoke(call["args"])
    return {"messages": [*state["messages"], ToolMessage(result, tool_call_id=call["id"])]}


def think(state):
    return {"messages": [*state["messages"], model.invoke(state["messages"])]}


def build():
    builder = StateGraph(State).add_node(think).add_node(act)
    builder.add_conditional_edges("think", lambda s: "act" if s["messages"][-1].tool_calls else END)
    return builder.add_edge(START, "think").add_edge("act", "think")


def build_with_hidden_function():
    def secret(order_id: str):
        """Held by a closure alone."""
        return for_real("secret")

    bound = Model().bind_tools([secret])
    builder = StateGraph(State).add_node("node", lambda state: bound and secret("o1"))
    return builder.add_edge(START, "node").compile()


def run_once():
    weather.invoke({"city": "Oslo"})
