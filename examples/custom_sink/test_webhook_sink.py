"""Runs the conformance suite against a receiver on this machine."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from plurai.observability import create_observability_sink
from plurai.testing import SinkConformance


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(204)
        self.end_headers()


@pytest.fixture
def sink(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("WEBHOOK__ENABLED", "true")
        monkeypatch.setenv("WEBHOOK__ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        sink = create_observability_sink()
        yield sink
        sink.close()
        server.shutdown()


class TestWebhookSink(SinkConformance):
    pass
