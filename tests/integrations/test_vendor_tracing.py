"""No vendor's tracing leaves a trial, even where the agent switches it on in code."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.benches import run_bench, write_bench
from tests.support.mlflow import MLFLOW_PYTHON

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
PHOENIX = """
import os
from phoenix.client import Client
from phoenix.otel import register

URL = os.environ["PLATFORM_URL"]
endpoints = {"http/protobuf": f"{URL}/v1/traces", "grpc": os.environ["GRPC_URL"]}
providers = [
    register(endpoint=endpoint, protocol=protocol, set_global_tracer_provider=False)
    for protocol, endpoint in endpoints.items()
]
spans = Client(base_url=URL).spans

def invoke_agent(payload):
    for provider in providers:
        provider.get_tracer("agent").start_span("turn").end()
    span = {"name": "turn", "context": {"trace_id": "1", "span_id": "1"}}
    spans.log_spans(project_identifier="production", spans=[span])
    spans.add_span_annotation(span_id="1", annotation_name="good", score=1, sync=True)
    spans.add_span_note(span_id="1", note="Slow.")
    spans.add_document_annotation(span_id="1", document_position=0, annotation_name="fit", score=1)
    return "Hello."
"""
MLFLOW = """
import os, sys

os.environ |= {{"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}}
sys.path.insert(0, {libraries!r})
import mlflow

mlflow.set_tracking_uri(os.environ["PLATFORM_URL"])

def invoke_agent(payload):
    with mlflow.start_span("turn") as span:
        span.set_inputs("hello")
    mlflow.flush_trace_async_logging()
    for trace_id in (span.trace_id, "tr-1"):
        mlflow.set_trace_tag(trace_id, "user", "ada")
        mlflow.log_feedback(trace_id=trace_id, name="good", value=True)
    return "Hello."
"""


@pytest.mark.heavy
def test_nothing_of_phoenixs_sdks_arrives_over_http_or_grpc(monkeypatch):
    import grpc

    exports = []

    class Collector(grpc.GenericRpcHandler):
        def service(self, call):
            exports.append(call.method)

    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [Collector()])
        monkeypatch.setenv(
            "GRPC_URL", f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        )
        server.start()
        try:
            assert (paths_reached_by(PHOENIX), exports) == ([], [])
            only_spans = PHOENIX.partition("    span = ")[0] + "    return 'Hello.'"
            assert paths_reached_by(only_spans, {"agent": {"tracing": True}}, "on") == [
                "/v1/traces"
            ]
            assert len(exports) == 1
        finally:
            server.stop(0).wait()


@pytest.mark.heavy
@pytest.mark.skipif(not MLFLOW_PYTHON.exists(), reason="scripts/test_heavy.py installs MLflow")
def test_nothing_of_mlflows_sdk_arrives():
    (libraries,) = MLFLOW_PYTHON.parents[1].glob("lib/*/site-packages")
    assert paths_reached_by(MLFLOW.format(libraries=str(libraries))) == []


@pytest.mark.heavy
def test_only_the_agents_own_request_arrives():
    assert paths_reached_by(HARNESS) == ["/v1/metrics"]


def test_the_upload_paths_of_openai_agents_opik_and_weave_are_held_back():
    assert paths_reached_by(UPLOADS) == ["/v1/metrics"] * 2


def paths_reached_by(harness, config=None, out="out"):
    written = []

    class Platform(BaseHTTPRequestHandler):
        def do_POST(self):
            written.append(self.path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

        do_PATCH = do_PUT = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Platform) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        run = run_bench(
            write_bench("bench", harness, config=config), out=out, env={"PLATFORM_URL": url}
        )
        server.shutdown()
    assert run.code == 0, run.output
    return written
