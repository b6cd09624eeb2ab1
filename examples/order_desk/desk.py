"""The order desk, as a Python App."""

from typing import Literal

from pydantic import BaseModel, Field

from plural import App, State, action


class Order(BaseModel):
    status: Literal["packing", "shipped", "cancelled"]
    total: float


class Ledger(State):
    orders: dict[str, Order] = Field(
        default_factory=lambda: {
            "A100": Order(status="packing", total=42.5),
            "B200": Order(status="shipped", total=18),
        }
    )


class OrderDesk(App[Ledger]):
    @action(read_only=True)
    def get_order(self, order_id: str) -> Order:
        """Show an order's status and total."""
        if order_id not in self.state.orders:
            raise ValueError(f"There is no order {order_id}.")
        return self.state.orders[order_id]

    @action
    def cancel_order(self, order_id: str) -> str:
        """Cancel an order. Never cancel one that has shipped."""
        self.get_order(order_id).status = "cancelled"
        return f"Order {order_id} is cancelled."
