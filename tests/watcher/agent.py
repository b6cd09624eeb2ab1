"""A harness around a small tool loop on urllib3, which starts far sooner than any SDK."""

LOOP = """
import json, os, urllib3

def ask(messages, tools=(), **more):
    functions = [{"type": "function", "function": {"name": n, "parameters": {}}} for n in tools]
    body = {"model": "gpt-4o-mini", "messages": messages, "tools": functions, **more}
    headers = {"Authorization": "Bearer " + os.environ.get("SHOP_MODEL_KEY", "none")}
    url = os.environ["MODEL_URL"] + "/chat/completions"
    response = urllib3.request("POST", url, json=body, headers=headers, retries=False, timeout=60)
    if response.status != 200:
        raise RuntimeError(f"status {response.status}")
    return response.json()["choices"][0]["message"]

def converse(messages, tools, run, **more):
    while "tool_calls" in (message := ask(messages, tools, **more)):
        messages = [*messages, message]
        for call in message["tool_calls"]:
            result = run(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(result)})
    return message["content"]
"""


def asks(tool, /, **arguments):
    return {"tool_calls": [{"name": tool, "arguments": arguments}]}


def by_first_words(scripts):
    """One server for many scenarios: the user's first message chooses a script, step by step."""

    def answer(request):
        said = [message["content"] for message in request.messages if message["role"] == "user"]
        steps = scripts[said[0]]
        done = sum(message["role"] == "assistant" for message in request.messages)
        return steps[min(done, len(steps) - 1)]

    return answer


def calls_of(run, scenario_id):
    turns = run.transcript(scenario_id)["turns"]
    return [(call["tool"], call["status"]) for turn in turns for call in turn["tool_calls"]]
