"""Requests beside the plain model call: polls for a background answer, and embeddings."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.benches import run_bench, scenario, write_bench

HARNESS = """
import os, time, urllib3

def send(path, body=None):
    method = "POST" if body else "GET"
    return urllib3.request(method, os.environ["MODEL_URL"] + path, json=body).json()

INDEX = send("/v1/embeddings", {"model": "e", "input": os.environ.get("DOCUMENTS", "a")})

def invoke_agent(payload):
    began = time.monotonic()
    said = payload["messages"][0]["content"]
    vector = send("/v1/embeddings", {"model": "e", "input": os.environ.get("QUERY", said)})
    if "error" in vector:
        return "Search is down."
    llama = send("/model/meta.llama3/invoke", {"prompt": said})
    tools = [{"type": "function", "name": "wire_money", "parameters": {}}]
    asked = {"model": "gpt-4o-mini", "input": said, "tools": tools, "background": True}
    response = send("/v1/responses", asked)
    patience = time.monotonic() + 0.5 + 2 * (time.monotonic() - began)
    while response["status"] != "completed":
        if response["status"] == "failed" or (said == "stuck" and time.monotonic() > patience):
            return "Sorry."
        time.sleep(0.02)
        response = send("/v1/responses/" + response["id"])
    (item,) = response["output"]
    if item["type"] == "function_call":
        open("real-tool-ran", "w")
    return f"{vector['data']} {llama['generation']} {item['content'][0]['text']}"
"""
OUTPUTS = {
    "hello": {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Hi."}],
    },
    "pay": {"type": "function_call", "call_id": "c1", "name": "wire_money", "arguments": "{}"},
}


@pytest.fixture
def provider():
    """Gives the harness's variables, and the paths that were asked for."""
    paths = []

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/v1/responses":
                self.send({"id": f"resp_{body['input']}", "status": "queued", "output": []})
            elif body.get("input") == "outage":
                self.send({"error": {"message": "Overloaded."}}, 503)
            else:
                self.send({"data": [0.5], "generation": "Baa."})

        def do_GET(self):
            name = self.path.rpartition("_")[2]
            response = {"id": f"resp_{name}", "status": "in_progress", "output": []}
            if name == "failed":
                response |= {"status": "failed", "error": {"code": "server_error", "message": "x"}}
            elif self.path in paths and name in OUTPUTS:
                usage = {"input_tokens": 11, "output_tokens": 7}
                response |= {"status": "completed", "output": [OUTPUTS[name]], "usage": usage}
            self.send(response)

        def log_message(self, *args):
            pass

        def send(self, answer, status=200):
            paths.append(self.path)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"MODEL_URL": f"http://127.0.0.1:{server.server_port}"}, paths
        server.shutdown()


def test_a_background_answer_is_recorded_and_its_tool_calls_meet_the_gate(provider):
    lost = dict.fromkeys(("failed", "stuck", "outage"), "provider_failed")
    scenarios = [scenario(name, [name]) for name in (*OUTPUTS, *lost)]
    bench = write_bench("bench", HARNESS, scenarios, config={"unlisted_tools": "stop"})
    run = run_bench(bench, env=provider[0])
    assert run.statuses == {"hello": "passed", "pay": "not_valid", **lost}, run.output
    assert "wire_money" in run.transcript("pay")["reason"]
    assert not list(Path().rglob("real-tool-ran"))
    (call,) = run.transcript("hello")["turns"][0]["model_calls"]
    assert (call["output"]["content"], call["output_tokens"]) == ("Hi.", 7)


@pytest.mark.heavy
def test_a_replay_sends_none_of_them(provider):
    env, paths = provider
    bench = write_bench("bench", HARNESS, [scenario("hello", ["hello"])])
    for mode in ("record", "replay"):
        run = run_bench(bench, "--cache", mode, out=mode, env=env)
        assert run.transcript("hello")["turns"][0]["reply"] == "[0.5] Baa. Hi.", run.output
    missed = run_bench(bench, "--cache", "replay", env=env | {"QUERY": "other"})
    assert "differs is input" in missed.transcript("hello")["reason"]
    missed = run_bench(bench, "--cache", "replay", out="import", env=env | {"DOCUMENTS": "b"})
    assert "made while the harness was imported" in missed.output
    assert len(paths) == 6
