"""The harness: mocks the desk's tools over the scenario's world, and hands each turn to it."""

import desk_tools
from desk_agent import Conversation

import plurai

world = plurai.world_state


@plurai.mock("get_order")
def get_order(order_id):
    return world.get_entity(order_id)


@plurai.mock("refund_order")
def refund_order(order_id, amount):
    order = world.get_entity(order_id)
    if order is None:
        raise plurai.MockToolError(f"no order {order_id}")
    # Like a real gateway, it pays as often as it is asked to.
    world.apply({order_id: {"status": "refunded", "paid_back": order["paid_back"] + amount}})
    return {"refunded": amount}


@plurai.mock("open_ticket")
def open_ticket(order_id, reason):
    number = f"t{len(world.query('ticket')) + 1}"
    world.apply({number: {"_entity_type": "ticket", "order_id": order_id, "reason": reason}})
    return number


plurai.apply_mocks(desk_tools, {"get_order": "mock", "refund_order": "mock", "open_ticket": "mock"})

conversations = {}


def invoke_agent(payload, config):
    # The payload holds only the new message, so history is kept here, by thread.
    thread_id = config["configurable"]["thread_id"]
    if thread_id not in conversations:
        today = plurai.get_simulation_context().now.date()
        conversations[thread_id] = Conversation(payload["customer_id"], today)
    return conversations[thread_id].answer(payload["messages"][-1]["content"])
