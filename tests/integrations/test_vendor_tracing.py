"""No vendor's tracing leaves a trial, even where the agent switches it on in code."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.benches import run_bench, write_bench

HARNESS = """
import os
import braintrust, langfuse, langsmith, requests

URL = os.environ["PLATFORM_URL"]
logger = braintrust.init_logger(project="production", api_key="k", app_url=URL)
smith = langsmith.Client(api_url=URL, api_key="k", info={})
plain = langsmith.Client(api_url=URL, api_key="k", info={}, auto_batch_tracing=False)
fuse = langfuse.Langfuse(public_key="p", secret_key="s", base_url=URL, tracing_enabled=True)

def invoke_agent(payload):
    with logger.start_span(name="turn") as span:
        span.log(input="hello")
    for client in (smith, plain):
        with langsmith.tracing_context(enabled=True, client=client), langsmith.trace("turn"):
            pass
    with fuse.start_as_current_observation(name="turn"):
        fuse.score_current_trace(name="good", value=1)
    for each in (logger, smith, fuse):
        each.flush()
    requests.post(f"{URL}/v1/metrics", json={"own": "api"})
    return "Hello."
"""


UPLOADS = """
import os, httpx, urllib3

def invoke_agent(payload):
    for path in (
        "/v1/traces/ingest",
        "/api/v1/private/spans/batch",
        "/api/v1/private/traces/batch",
        "/traces/call/upsert_batch",
        "/v2/team/project/calls/complete",
        "/v1/metrics",
    ):
        url = os.environ["PLATFORM_URL"] + path
        assert httpx.post(url, json={}, verify=False).json() == {}
        assert urllib3.request("POST", url, json={}).json() == {}
    return "Hello."
"""


@pytest.mark.heavy
def test_only_the_agents_own_request_arrives():
    assert paths_reached_by(HARNESS) == ["/v1/metrics"]


def test_the_upload_paths_of_openai_agents_opik_and_weave_are_held_back():
    assert paths_reached_by(UPLOADS) == ["/v1/metrics"] * 2


def paths_reached_by(harness):
    written = []

    class Platform(BaseHTTPRequestHandler):
        def do_POST(self):
            written.append(self.path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

        do_PATCH = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Platform) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        run = run_bench(write_bench("bench", harness), env={"PLATFORM_URL": url})
        server.shutdown()
    assert run.code == 0, run.output
    return written
