"""The bench that made the run beside it, and recorded its model cache."""

import json
import os

import httpx2

import plurai

messages, notes = [], []


@plurai.mock("refund")
def pay(order_id):
    plurai.world_state.apply({order_id: {"refunded": True}})
    return "Remboursé: 40 €"


def refund(order_id):
    raise AssertionError("The real tool ran.")


def invoke_agent(payload):
    messages.extend(payload["messages"])
    # A state this large is stored as its changes.
    notes.append(f"Note {len(notes) + 1}. " * 600)
    tools = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
    while True:
        request = {"model": "gpt-4o-mini", "messages": messages, "tools": tools}
        answer = httpx2.post(f"{os.environ['MODEL_URL']}/chat/completions", json=request).json()
        messages.append(answer["choices"][0]["message"])
        if not (calls := messages[-1].get("tool_calls")):
            return {"messages": messages, "notes": notes}
        result = refund(**json.loads(calls[0]["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": calls[0]["id"], "content": result})
