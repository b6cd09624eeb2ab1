import shop
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.types import Command

model = ChatOpenAI(model="m", base_url=shop.URL, api_key="none", max_retries=0)
tools = [shop.get_order, shop.refund, shop.weather]


@tool
def wire() -> Command:
    """It acts, and then steers the graph as a hand-off does."""
    shop.ran("wire")
    return Command(goto="__end__")


def asking(**more):
    middleware = HumanInTheLoopMiddleware({"refund": True, "weather": True}, **more)
    return create_agent(model, tools, system_prompt=shop.INSTRUCTIONS, middleware=[middleware])


async def clerk() -> str:
    """An agent that asks for approval within a tool."""
    return (await asking().ainvoke({"messages": [("user", "refund")]}))["messages"][-1].content


invoke_agent = shop.choosing(
    desk=asking(),
    each=asking(interrupt_mode="per_call"),
    breakpoint=create_agent(model, tools, interrupt_before=["tools"]),
    nested=create_agent(model, [clerk]),
    steering=create_agent(model, [wire]),
)
