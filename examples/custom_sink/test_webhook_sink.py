"""Runs the conformance suite against a receiver on this machine."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from plurai.observability import Settings, create_observability_sink
from plurai.testing import SinkConformance


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.rows += body.get("spans", []) + body.get("scores", [])
        self.send_response(204)
        self.end_headers()


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.rows = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def sink(receiver, tmp_path):
    webhook = {"enabled": True, "endpoint": f"http://127.0.0.1:{receiver.server_port}"}
    settings = Settings(webhook=webhook, plurai={"spool": tmp_path / "spool"})
    with create_observability_sink(settings) as sink:
        yield sink


@pytest.fixture
def read_back(receiver):
    return lambda trace_id: [row for row in receiver.rows if row["trace_id"] == trace_id]


class TestWebhookSink(SinkConformance):
    pass
