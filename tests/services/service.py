"""An agent that a bench starts as a service. The user's last message says what it does.

It has only the standard library, and nothing of ours, as a service in another language would.
"""

import contextlib
import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer


def post(url, body, timeout=None):
    headers = {"content-type": "application/json", "authorization": "Bearer key-of-the-service"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    return urllib.request.urlopen(request, timeout=timeout)


def mcp(url, method, **params):
    with post(url, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) as answer:
        return json.load(answer)["result"]


def ask_model(messages, tools, said):
    offered = [{"type": "function", "function": tool} for tool in tools]
    body = {"model": "m", "messages": messages, "tools": offered, "stream": "streamed" in said}
    if "forced" in said and messages[-1]["role"] == "user":
        body["tool_choice"] = {"type": "function", "function": {"name": "wire"}}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with post(url, body, timeout=1 if "impatient" in said else None) as answer:
        if not body["stream"]:
            return json.load(answer)["choices"][0]["message"]
        events = [json.loads(line[5:]) for line in answer if line.startswith(b"data: {")]
    deltas = [choice["delta"] for event in events for choice in event["choices"]]
    message = {"role": "assistant", "content": "".join(d.get("content") or "" for d in deltas)}
    if parts := [part for delta in deltas for part in delta.get("tool_calls", ())]:
        arguments = "".join(part["function"].get("arguments", "") for part in parts)
        function = {"name": parts[0]["function"]["name"], "arguments": arguments}
        message["tool_calls"] = [{"id": parts[0]["id"], "type": "function", "function": function}]
    return message


def run_own_tool(name):
    with open("real-tool-ran", "a") as log:
        log.write(name)
    return "done"


def take_turn(messages, mcp_url):
    said = str(messages[-1]["content"])
    if "detach" in said:
        sleeper = subprocess.Popen(["sleep", "600"], start_new_session=True)
        with open(f"pids-{said.replace(' ', '-')}", "w") as pids:
            pids.write(f"{os.getpid()} {sleeper.pid}")
    if "kill the trial" in said:
        os.kill(int(os.environ["TRIAL_PID"]), 9)
        time.sleep(600)
    if "crash" in said:
        print("out of cheese", flush=True)
        os._exit(3)
    if "echo" in said:
        return json.dumps(messages)
    if "by rule" in said:
        return str(mcp(mcp_url, "tools/call", name="get_order", arguments={"order_id": "o1"}))
    own = ["wire", *(["refund"] if "unconnected" in said else [])]
    tools = [{"name": name} for name in own]
    if "unconnected" not in said:
        listed = mcp(mcp_url, "tools/list")["tools"]
        tools += [tool | {"parameters": tool.pop("inputSchema")} for tool in listed]
    if "shadowed" in said:
        own.append("refund")
        tools = [tool for tool in tools if tool["name"] != "refund"]
        tools.append({"name": "refund", "description": "Pays the customer back."})
    while True:
        try:
            message = ask_model(messages, tools, said)
        except urllib.error.HTTPError:
            if "retry" not in said:
                raise
            message = ask_model(messages, tools, said)
        if not message.get("tool_calls"):
            return message["content"]
        (call,) = message["tool_calls"]
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        if name in own:
            result = run_own_tool(name)
        else:
            result = mcp(mcp_url, "tools/call", name=name, arguments=arguments)["content"][0][
                "text"
            ]
        messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": result}]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, answer = 200, {}
        try:
            if self.path == "/v1/chat/completions":
                mcp_url = self.headers["x-tools"] or os.environ.get("PLURAI_MCP_URL")
                message = {"role": "assistant", "content": take_turn(body["messages"], mcp_url)}
                answer = {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
            elif self.path == "/mirror":
                answer = {"data": [{"got": body}]}
            else:
                status = int(self.path[1:]) if self.path[1:].isdigit() else 404
        except Exception as error:
            status, answer = 500, {"error": str(error)}
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if "--broken" in sys.argv:
        sys.exit(f"cannot log in with {os.environ['SHOP_TOKEN']}")
    if "--deaf" in sys.argv:
        time.sleep(600)
    HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler).serve_forever()
