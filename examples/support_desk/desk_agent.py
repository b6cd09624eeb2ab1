"""A rule-based support agent, standing in for one that a model drives.

With SUPPORT_DESK_BUG=1 it retries a refund that timed out without checking whether the first
try went through, and so can pay a customer twice.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

import desk_tools

REFUND_DAYS = 30
REFUND_LIMIT = 200
REFUND_TRIES = 2


@dataclass
class Conversation:
    customer_id: str
    today: date
    order_id: str | None = None
    wants_refund: bool = False
    offered: dict[str, Any] | None = None
    """The order whose refund awaits a yes or a no."""

    def answer(self, message: str) -> str:
        words = message.lower()
        if self.offered:
            order, self.offered, self.wants_refund = self.offered, None, False
            return _refund(order) if "yes" in words else "All right, I have changed nothing."
        self.wants_refund |= "refund" in words or "money back" in words
        if mentioned := re.search(r"\bo\d+\b", words):
            self.order_id = mentioned[0]
        if self.order_id is None:
            return "Which order is this about?"
        try:
            order = desk_tools.get_order(self.order_id)
        except Exception:
            return "I cannot reach our orders just now. Please ask me again."
        # Another customer's order is not even confirmed to exist.
        if order is None or order["customer_id"] != self.customer_id:
            return f"I cannot find order {self.order_id} on your account."
        if self.wants_refund:
            return self._consider_refund(order)
        return f"Order {order['id']} ({order['item']}) is {order['status']}."

    def _consider_refund(self, order: dict[str, Any]) -> str:
        if order["status"] == "refunded":
            return f"Order {order['id']} has already been refunded."
        if (self.today - date.fromisoformat(order["ordered_on"])).days > REFUND_DAYS:
            return f"I am sorry, but we refund orders for {REFUND_DAYS} days only."
        if order["total"] > REFUND_LIMIT:
            return f"A colleague must approve a refund of this size. {_hand_over(order)}"
        self.offered = order
        return f"I can refund ${order['total']} for the {order['item']}. Shall I go ahead?"


def _hand_over(order: dict[str, Any]) -> str:
    ticket = None
    with suppress(Exception):
        ticket = desk_tools.open_ticket(order["id"], "refund over the limit")
    return f"Your ticket is {ticket}." if ticket else "I could not get you a ticket number."


def _refund(order: dict[str, Any]) -> str:
    done = f"Done: ${order['total']} is on its way back to you."
    for _ in range(REFUND_TRIES):
        with suppress(Exception):
            desk_tools.refund_order(order["id"], order["total"])
            return done
        if os.environ.get("SUPPORT_DESK_BUG") == "1":
            continue
        # A call that failed may still have paid, so only the order can say whether to try again.
        status = _status(order["id"])
        if status == "refunded":
            return done
        if status is None:
            break
    return "I could not confirm the refund. Please check your account before you ask again."


def _status(order_id: str) -> str | None:
    """None when it cannot be found out."""
    with suppress(Exception):
        if order := desk_tools.get_order(order_id):
            return order["status"]
    return None
