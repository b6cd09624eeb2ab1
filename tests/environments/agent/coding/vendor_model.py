"""A scripted model that speaks the three APIs which the vendors' programs use.

A prompt names its script as `[script NAME]`. A step is a reply, an HTTP status, or a call as
`[tool, arguments]`. The last step repeats.
"""

import json
import os
import re
import socket
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from tests.support.model_server import ModelServer, Raw, calls

KEY = "dummy-key-for-the-scripted-model"
USAGE = {"input_tokens": 11, "output_tokens": 7}


def stream(*events):
    return Raw(200, "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events))


def anthropic(step, id, model):
    if isinstance(step, str):
        blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": step})]
    else:
        use = {"type": "tool_use", "id": f"call_{id}", "name": step[0], "input": {}}
        blocks = [
            ({"type": "text", "text": ""}, {"type": "text_delta", "text": "One moment."}),
            (use, {"type": "input_json_delta", "partial_json": json.dumps(step[1])}),
        ]
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": model}
    message |= {"content": [], "usage": USAGE | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": message}]
    for index, (block, delta) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    stop = {"stop_reason": "end_turn" if isinstance(step, str) else "tool_use"}
    ending = {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 7}}
    return stream(*events, ending, {"type": "message_stop"})


def responses(step, id, model):
    if isinstance(step, str):
        text = {"type": "output_text", "text": step}
        item = {"type": "message", "role": "assistant", "content": [text]}
    else:
        namespace, _, name = step[0].rpartition(".")
        item = {"name": name, "call_id": f"call_{id}"} | (
            {"namespace": namespace} if namespace else {}
        )
        if isinstance(step[1], str):
            item |= {"type": "custom_tool_call", "input": step[1]}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(step[1])}
    response = {"id": f"resp_{id}", "object": "response", "model": model}
    done = response | {"output": [], "usage": USAGE | {"total_tokens": 18}}
    return stream(
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": done},
    )


def chat(step, id, model):
    return step if isinstance(step, str) else calls(step[0], **step[1])


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "not in a closed network"
    job = json.load(sys.stdin)
    speak = {"anthropic": anthropic, "responses": responses, "chat": chat}[job["api"]]
    sent = defaultdict(list)

    def answer(request):
        named = re.search(r"\[script ([\w-]+)\]", json.dumps(request))
        name = named[1] if named else ""
        sent[name].append(request)
        steps = job["scripts"].get(name, ["No script."])
        step = steps[min(len(sent[name]), len(steps)) - 1]
        id = f"{name}_{len(sent[name])}"
        return step if isinstance(step, int) else speak(step, id, request.get("model"))

    with ModelServer(answer) as server:
        variables = {"MODEL_URL": server.origin, "MODEL_KEY": KEY}
        code = subprocess.run(job["command"], env=os.environ | variables).returncode
    sent["keys"] = sorted({h["x-api-key"] or h["authorization"] or "" for h in server.headers})
    Path("requests.json").write_text(json.dumps(sent))
    sys.exit(code)
