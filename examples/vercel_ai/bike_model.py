"""A scripted model that needs no key, for when EXAMPLE_MODEL names no real one."""

import os
import re

from plurai.testing import ScriptedModel


def model_variables():
    """The variables that lead the service to its model."""
    if os.environ.get("EXAMPLE_MODEL"):
        return {}
    # It serves until the trial's process ends.
    model = ScriptedModel(_next_step).__enter__()
    return {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none"}


def _next_step(request):
    def call(tool, **arguments):
        return {"tool_calls": [{"name": tool, "arguments": arguments}]}

    last = request.messages[-1]
    text, history = str(last["content"]), str(request.messages)
    if last["role"] == "user":
        if kind := re.search("city|cargo", text):
            return call("find_bikes", kind=kind[0])
        name, offered = re.search(r"for (\w+)", text), re.search(r"(b\d+) is free", history)
        if name and offered:
            return call("reserve_bike", bike_id=offered[1], name=name[1])
        return "Would you like a city bicycle or a cargo bicycle?"
    if request.messages[-2]["tool_calls"][0]["function"]["name"] == "find_bikes":
        free = re.search(r"\bb\d+", text)
        return f"{free[0]} is free." if free else "None is free."
    return "It is reserved." if "reserved" in text else "I could not reserve it."
