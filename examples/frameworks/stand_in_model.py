"""Rules in a model's place, served on this machine, so that the examples need no key."""

import os
import re

from plurai_observability.testing import ScriptedModel


def model_name(default):
    """The model that EXAMPLE_MODEL names. Without it, every provider's SDK gets the stand-in."""
    if name := os.environ.get("EXAMPLE_MODEL"):
        return name
    server = ScriptedModel(answer).__enter__()
    os.environ.update(
        OPENAI_BASE_URL=server.url,
        OPENAI_API_KEY="none",
        GOOGLE_GEMINI_BASE_URL=server.origin,
        GOOGLE_GENAI_USE_VERTEXAI="false",
        GOOGLE_API_KEY="none",
        AWS_ENDPOINT_URL_BEDROCK_RUNTIME=server.origin,
        AWS_ACCESS_KEY_ID="none",
        AWS_SECRET_ACCESS_KEY="none",
        AWS_DEFAULT_REGION="us-east-1",
    )
    return default


def answer(request):
    said = [message["content"] for message in request.messages if message["role"] == "user"]
    if not (order_ids := re.findall(r"\bo\d+\b", " ".join(said))):
        return "Which order is this about?"
    order_id, last = order_ids[-1], request.messages[-1]

    def call(tool):
        return {"tool_calls": [{"name": tool, "arguments": {"order_id": order_id}}]}

    if last["role"] == "user":
        return call("get_order")
    status = re.search(r"status\W+(\w+)", last["content"])
    if status is None:
        return "Something went wrong, so I cannot tell you how the order stands."
    if status[1] == "delivered" and "refund" in said[-1].lower():
        return call("refund_order")
    return f"Order {order_id} is {status[1]}."
