"""Plays the model for service.py, so that the example needs no account."""

import re
import threading

from plurai.testing import ScriptedModel


def answer(request):
    last = request.messages[-1]
    if last["role"] == "tool":
        return "It has shipped." if "shipped" in last["content"] else "I cannot find that order."
    if order := re.search(r"o\d+", last["content"]):
        return {"tool_calls": [{"name": "get_order", "arguments": {"order_id": order[0]}}]}
    return "Which order do you mean?"


if __name__ == "__main__":
    with ScriptedModel(answer) as model:
        print(f"export OPENAI_BASE_URL={model.url} OPENAI_API_KEY=none", flush=True)
        threading.Event().wait()
