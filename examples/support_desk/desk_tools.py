"""The support desk's real tools. They need the shop's systems, so the bench mocks them all."""

from typing import Any


def get_order(order_id: str) -> dict[str, Any] | None:
    """Look up an order."""
    raise ConnectionError("the order database is not reachable from here")


def refund_order(order_id: str, amount: float) -> dict[str, Any]:
    """Pay an order back to the customer."""
    raise ConnectionError("the payment gateway is not reachable from here")


def open_ticket(order_id: str, reason: str) -> str:
    """Hand an order over to a person, and return the ticket's number."""
    raise ConnectionError("the ticket system is not reachable from here")
