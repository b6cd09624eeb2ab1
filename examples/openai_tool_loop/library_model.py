"""A client for the model that EXAMPLE_MODEL names, or for a scripted one that needs no key."""

import json
import os
import re

import httpx2
from openai import OpenAI


def connect():
    """The client, and the name of its model."""
    if name := os.environ.get("EXAMPLE_MODEL"):
        return OpenAI(), name
    in_process = httpx2.Client(transport=httpx2.MockTransport(_complete))
    return OpenAI(api_key="none", base_url="http://localhost", http_client=in_process), "scripted"


def _complete(request):
    message = {"role": "assistant", **_next_step(json.loads(request.content)["messages"])}
    completion = {"id": "scripted", "object": "chat.completion", "created": 0, "model": "scripted"}
    return httpx2.Response(200, json={**completion, "choices": [{"index": 0, "message": message}]})


def _next_step(messages):
    def call(tool, **args):
        function = {"name": tool, "arguments": json.dumps(args)}
        return {
            "tool_calls": [{"id": f"c{len(messages)}", "type": "function", "function": function}]
        }

    text = messages[-1]["content"]
    results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    if messages[-1]["role"] == "user":
        if member := re.search(r"\bm\d+\b", text):
            return call("list_loans", member_id=member[0])
        loans = [loan for result in results if isinstance(result, list) for loan in result]
        if meant := [loan for loan in loans if loan["title"] in text]:
            return call("renew_loan", loan_id=meant[0]["id"])
        return {"content": "What is your member number?"}
    match results[-1]:
        case list(loans):
            return {"content": f"You have {' and '.join(loan['title'] for loan in loans)}."}
        case {"renewed": True}:
            return {"content": "It is renewed."}
        case None:
            return {"content": "The catalogue gave no answer. Please ask me again."}
        case failure:
            return {"content": f"That did not work: {failure.get('reason') or failure['error']}."}
