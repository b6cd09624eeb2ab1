"""The mocks, which know nothing of any framework. Importing this module registers them."""

import plurai


@plurai.mock("get_order")
def get_order(order_id):
    return plurai.world_state.get_entity(order_id) or {"status": "unknown"}


@plurai.mock("refund_order")
def refund_order(order_id):
    if plurai.world_state.get_entity(order_id) is None:
        return {"status": "unknown"}
    plurai.world_state.apply({order_id: {"status": "refunded"}})
    return {"status": "refunded"}
