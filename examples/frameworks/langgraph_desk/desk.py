"""A refund desk on LangChain's agent, which is a LangGraph graph. It asks before it pays."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from shop import INSTRUCTIONS, get_order, refund_order
from stand_in_model import model_name

agent = create_agent(
    f"openai:{model_name('gpt-4o-mini')}",
    [get_order, refund_order],
    system_prompt=INSTRUCTIONS,
    middleware=[HumanInTheLoopMiddleware({"refund_order": True})],
)
