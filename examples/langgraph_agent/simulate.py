"""The harness: swaps the graph's tool node, and answers its interrupts."""

from langgraph.types import Command
from travel_agent import TOOLS, build_graph
from travel_model import chat_model

import plurai


@plurai.mock("get_booking")
def get_booking(booking_id):
    booking = plurai.world_state.get_entity(booking_id)
    if booking is None:
        raise plurai.MockToolError(f"no booking {booking_id}")
    return plurai.store_record(booking)


@plurai.mock("cancel_booking")
def cancel_booking(booking_id):
    booking = get_booking(booking_id)
    plurai.world_state.apply({booking_id: {"status": "cancelled"}})
    return booking | {"status": "cancelled"}


graph = build_graph(chat_model(), plurai.MockToolNode(TOOLS))


def invoke_agent(payload, config):
    # The checkpointer keeps the history, under the thread_id in config.
    if "interrupt_choice" in payload:
        return graph.invoke(Command(resume=payload["interrupt_choice"]), config)
    return graph.invoke(payload, config)
