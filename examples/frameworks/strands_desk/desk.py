"""A refund desk on Strands Agents. It asks before it pays."""

from shop import INSTRUCTIONS, get_order, refund_order
from stand_in_model import model_name
from strands import Agent, tool
from strands.hooks import BeforeToolCallEvent


def ask_before_a_refund(event):
    if event.tool_use["name"] == "refund_order":
        question = {"prompt": "Refund this order?", "choices": ["approve", "reject"]}
        if event.interrupt("approval", reason=question) != "approve":
            event.cancel_tool = "The user said no."


agent = Agent(
    name="desk",
    model=model_name("amazon.nova-lite-v1:0"),
    system_prompt=INSTRUCTIONS,
    tools=[tool(get_order), tool(refund_order)],
    callback_handler=None,
)
agent.hooks.add_callback(BeforeToolCallEvent, ask_before_a_refund)
