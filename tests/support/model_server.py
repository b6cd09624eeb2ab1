"""`plurai.testing.ScriptedModel`, with the steps that only this project's tests use.

with ModelServer([calls("get_order", order_id="o1"), "It has shipped."]) as server:
    client = openai.OpenAI(base_url=server.url, api_key="test")
"""

import json

from plurai_observability.testing.scripted_model import (
    DROP,
    HANG,
    USAGE,
    Raw,
    ScriptedModel,
    failure,
)

__all__ = ["DROP", "HANG", "USAGE", "ModelServer", "Raw", "calls", "failure"]


def calls(tool, /, **arguments):
    """An assistant message that calls one tool. The server gives the call its id."""
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"type": "function", "function": function}]}


class ModelServer(ScriptedModel):
    """A step may also be a `Raw`, `HANG` or `DROP`."""
