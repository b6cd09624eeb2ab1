"""A refund desk on Google's Agent Development Kit. It asks before it pays."""

from google.adk.agents import Agent
from google.adk.models import Gemini
from google.adk.tools import FunctionTool
from google.genai.types import HttpRetryOptions
from shop import INSTRUCTIONS, get_order, refund_order
from stand_in_model import model_name

agent = Agent(
    name="desk",
    # Without this, one 429 from the provider ends the turn.
    model=Gemini(model=model_name("gemini-2.5-flash"), retry_options=HttpRetryOptions(attempts=3)),
    instruction=INSTRUCTIONS,
    tools=[get_order, FunctionTool(refund_order, require_confirmation=True)],
)
