"""An async factory around create_agent, with async tools in its closure and an approval step."""

import asyncio
from contextlib import asynccontextmanager

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime, tool
from scripted import Model, for_real


@asynccontextmanager
async def make_graph(config):
    connection = {"open": True}

    @tool
    async def get_order(order_id: str, runtime: ToolRuntime) -> list[dict]:
        """Look up an order."""
        return for_real("get_order")

    @tool
    async def refund(order_id: str) -> bool:
        """Refund an order."""
        return for_real("refund") and connection["open"]

    await asyncio.sleep(0)
    approval = HumanInTheLoopMiddleware({"refund": True})
    yield create_agent(Model(), [get_order, refund], middleware=[approval])
    for_real("closed too early")
