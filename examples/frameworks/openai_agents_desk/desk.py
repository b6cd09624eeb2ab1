"""A refund desk on the OpenAI Agents SDK. It asks before it pays."""

from agents import Agent, function_tool
from shop import INSTRUCTIONS, get_order, refund_order
from stand_in_model import model_name

agent = Agent(
    name="desk",
    model=model_name("gpt-4o-mini"),
    instructions=INSTRUCTIONS,
    tools=[function_tool(get_order), function_tool(refund_order, needs_approval=True)],
)
