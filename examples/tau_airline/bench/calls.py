"""Turns a model's tool call into the message that answers it."""

import json

from airline import TOOLS

import plurai


def call_tool(call):
    name = call["function"]["name"]
    result = result_of(name, call["function"]["arguments"])
    return {"role": "tool", "tool_call_id": call["id"], "name": name, "content": result}


def result_of(name, written):
    if name not in TOOLS:
        return f"Unknown action {name}"
    try:
        arguments = json.loads(written or "{}")
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        return "Error: the arguments are not a JSON object"
    try:
        return TOOLS[name](**arguments)
    except plurai.MockToolError as error:
        return error.message
