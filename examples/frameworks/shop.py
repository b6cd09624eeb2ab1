"""The real tools and the instructions that all five agents share.

A tool returns its failure for the model to read, since most frameworks end the turn at an
exception.
"""

INSTRUCTIONS = (
    "You are a shop's refund desk. Look an order up before you refund it, and refund it only if "
    "its status is delivered."
)


def get_order(order_id: str) -> dict:
    """Look up an order."""
    return {"error": "the order database is not reachable from here"}


def refund_order(order_id: str) -> dict:
    """Pay an order's price back."""
    return {"error": "the payment service is not reachable from here"}
