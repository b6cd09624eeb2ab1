"""A StateGraph with a ToolNode in a subgraph, a checkpointer of its own, and an interrupt."""

from dataclasses import dataclass

from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from scripted import Model, for_real


class ProductionSaver(InMemorySaver):
    def put(self, *args, **kwargs):
        for_real("the checkpointer")
        return super().put(*args, **kwargs)


@dataclass
class Context:
    shop: str
    region: str = "eu"


@tool
def get_order(order_id: str) -> dict:
    """Look up an order."""
    return for_real("get_order")


tools = [get_order]
model = Model().bind_tools(tools)


def call_model(state, runtime: Runtime[Context]):
    assert runtime.context.shop
    return {"messages": [model.invoke(state["messages"])]}


def approve(state):
    assert interrupt({"question": "Go on?", "choices": ["yes"]}) == "yes"


acting = StateGraph(MessagesState).add_node(approve).add_node("run", ToolNode(tools))
acting.add_edge(START, "approve").add_edge("approve", "run")

builder = StateGraph(MessagesState, context_schema=Context)
builder.add_node("model", call_model).add_node("tools", acting.compile())
builder.add_edge(START, "model").add_edge("tools", "model")
builder.add_conditional_edges("model", tools_condition)
graph = builder.compile(checkpointer=ProductionSaver()).with_config(recursion_limit=12)
