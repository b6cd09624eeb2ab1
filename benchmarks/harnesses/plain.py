"""The workload's agent: two tool calls and a reply of 200 characters in each turn."""

import json
import os
import time

import plurai

REPLY = ("Your order is open, and I have made a note of that. " * 4)[:200]
SLEEP = float(os.environ.get("BENCHMARK_SLEEP", "0"))
WHOLE_HISTORY = "BENCHMARK_WHOLE_HISTORY" in os.environ


@plurai.mock("lookup")
def lookup(key):
    return plurai.world_state.get_entity(key)["status"]


@plurai.mock("write")
def write(key, value):
    plurai.world_state.apply({key: {"note": value}})
    return "ok"


TOOLS = {"lookup": plurai.mock_wrap(lookup), "write": plurai.mock_wrap(write)}
history = []


def call(messages, name, **args):
    result, call_id = TOOLS[name](**args), f"{name}-{args['key']}"
    function = {"name": name, "arguments": json.dumps(args)}
    request = {"id": call_id, "type": "function", "function": function}
    messages.append({"role": "assistant", "content": "", "tool_calls": [request]})
    messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
    return result


def invoke_agent(payload):
    if SLEEP:
        time.sleep(SLEEP)
    messages = history if WHOLE_HISTORY else []
    messages += payload["messages"]
    key = messages[-1]["content"].split()[-1]
    call(messages, "write", key=key, value=call(messages, "lookup", key=key))
    messages.append({"role": "assistant", "content": REPLY})
    return {"messages": messages}
