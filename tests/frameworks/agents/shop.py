"""What every framework's harness shares: the real tools, their mocks and a choice of agents."""

import os
import sys
from pathlib import Path

from pydantic import BaseModel

import plurai

URL = os.environ["MODEL_URL"]
MCP_SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("warehouse.py"))]}
INSTRUCTIONS = "You are the shop's desk."


class Summary(BaseModel):
    city: str


def ran(name):
    with open("REAL", "a") as file:
        print(name, file=file)
    return "real"


def get_order(order_id: str) -> str:
    """Finds an order."""
    return ran("get_order")


def refund(order_id: str) -> str:
    """Refunds an order, once the user has approved."""
    return ran("refund")


def close_account(reason: str) -> str:
    """The agent's own guard refuses this."""
    return ran("close_account")


def wire(amount: int) -> str:
    """The bench does not name this."""
    return ran("wire")


async def weather(city: str) -> str:
    """The bench lets this run."""
    return ran("weather")


async def track(order_id: str):
    """A mocked tool that streams."""
    yield ran("track")


async def forecast(city: str):
    """A tool that streams, and that the bench lets run."""
    yield f"sunny in {city}"


class Api:
    """Several tools are made of its one method."""

    def __init__(self, name):
        self.name = name

    def call(self, order_id: str) -> str:
        """Calls the shop's API."""
        return "looked" if self.name == "look" else ran(self.name)


TWINS = ("look", "get_order", "erase")
plurai.mock("get_order")(lambda order_id: f"{order_id} has shipped")
plurai.mock("refund")(lambda order_id: "refunded")
plurai.mock("close_account")(lambda reason: "closed")
plurai.mock("stock")(lambda item: f"3 of {item}")


def choosing(**agents):
    """A hand-written `invoke_agent` that calls the adapted agent which the scenario's id names."""
    adapted = {name: plurai.adapt(agent) for name, agent in agents.items()}

    def invoke_agent(payload, config):
        kind = config["configurable"]["scenario_id"].partition("-")[0]
        return adapted.get(kind, adapted["desk"])(payload, config)

    return invoke_agent
