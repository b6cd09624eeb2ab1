"""create_react_agent with no checkpointer, and tools of every kind."""

from typing import Annotated, Literal

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool, tool
from langgraph.prebuilt import InjectedState, create_react_agent
from pydantic import BaseModel, Field
from scripted import Model, for_real

print("an import that prints")


class Address(BaseModel):
    city: str


class Refund(BaseModel):
    order_id: str = Field(description="As on the receipt: #12")
    speed: Literal["slow", "fast"] = "slow"


def get_order(order_id: str, verbose: bool = False) -> dict:
    """Look up an order."""
    return for_real("get_order")


@tool("refund-order", args_schema=Refund)
def refund(order_id, speed):
    '''Refund: "all" of it, \\ {{ 1 + 1 }} """ 退款 🙂.

    import os  # a second paragraph
    '''
    return for_real("refund-order")


@tool(response_format="content_and_artifact")
def ship(address: Address, state: Annotated[dict, InjectedState], config: RunnableConfig):
    """Ship to an address."""
    return for_real("ship"), None


class Weather(BaseTool):
    name: str = "weather"
    description: str = "The weather in a city."

    def _run(self, city: str, run_manager=None) -> str:
        return for_real("weather")


search = Tool("search", lambda text: for_real("search"), "Search the web.")
mail = StructuredTool(
    name="mail",
    description="Send a mail.",
    args_schema={"type": "object", "properties": {"from": {"type": "string"}}},
    func=lambda **args: for_real("mail"),
)

graph = create_react_agent(Model(), [get_order, refund, ship, Weather(), search, mail])
