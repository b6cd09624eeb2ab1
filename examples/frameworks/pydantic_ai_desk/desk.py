"""A refund desk on Pydantic AI. It asks before it pays."""

from pydantic_ai import Agent, DeferredToolRequests, Tool
from shop import INSTRUCTIONS, get_order, refund_order
from stand_in_model import model_name

agent = Agent(
    f"openai:{model_name('gpt-4o-mini')}",
    name="desk",
    instructions=INSTRUCTIONS,
    tools=[get_order, Tool(refund_order, requires_approval=True)],
    output_type=[str, DeferredToolRequests],
)
