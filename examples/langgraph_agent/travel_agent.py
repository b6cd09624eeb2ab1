"""A travel agent that asks before it cancels. It knows nothing of the bench."""

from langchain_core.messages import SystemMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

PROMPT = SystemMessage("You help with bookings. Look a booking up before you speak of it.")


@tool
def get_booking(booking_id: str) -> dict:
    """Look up a booking."""
    raise ConnectionError("the booking system is not reachable from here")


@tool
def cancel_booking(booking_id: str) -> dict:
    """Cancel a booking. The traveller is asked to confirm."""
    raise ConnectionError("the booking system is not reachable from here")


TOOLS = [get_booking, cancel_booking]


def confirm(state):
    calls = state["messages"][-1].tool_calls
    for call in calls:
        if call["name"] == "cancel_booking":
            question = f"Cancel booking {call['args']['booking_id']}?"
            if interrupt({"question": question, "choices": ["confirm", "keep"]}) != "confirm":
                declined = [
                    ToolMessage("The traveller declined.", tool_call_id=each["id"], status="error")
                    for each in calls
                ]
                return Command(goto="model", update={"messages": declined})
    return Command(goto="tools")


def build_graph(model, tool_node=None):
    model = model.bind_tools(TOOLS)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.invoke([PROMPT, *state["messages"]])})
    graph.add_node("confirm", confirm, destinations=("model", "tools"))
    graph.add_node("tools", tool_node or ToolNode(TOOLS))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition, {"tools": "confirm", END: END})
    graph.add_edge("tools", "model")
    return graph.compile(checkpointer=InMemorySaver())
