"""CPU per span of each sink, against its vendor's own tracing API on the same trials.

Ours is timed from the run folder to the wire, with its scores, redaction and ledger. Read-back and
dataset sync are off, since no tracing API does either. The vendor's gets the trials in memory.
"""

import json
import os
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from benchmarks.measuring import measure, play
from benchmarks.vendor_tracing import KEY, VENDORS, Node, as_tree, size
from benchmarks.workload import write_bench
from plurai_observability import create_observability_sink
from plurai_observability.bridge.delivery.run import Delivery
from plurai_observability.store.reader import RunStore

TRIALS, ROUNDS = 120, 5
# OpenTelemetry's queue drops what exceeds 2,048 spans, which would make it look cheaper.
_TRIALS_PER_FLUSH = 40
_ID = "7d1e6c0a-52b4-4f0e-9c35-0b6a1f6f2a11"
_NAMED = {"id": _ID, "name": "plurai", "tenant_id": _ID, "org_id": _ID, "metadata": {}}
_LANGSMITH_INFO = {
    "instance_flags": {"zstd_compression_enabled": True},
    "batch_ingest_config": {
        "use_multipart_endpoint": True,
        "size_limit": 100,
        "size_limit_bytes": 20 * 2**20,
        "scale_up_nthreads_limit": 16,
        "scale_up_qsize_trigger": 1000,
        "scale_down_nempty_trigger": 4,
    },
}


class _Platforms(ThreadingHTTPServer):
    """Takes whatever the five are sent, under /ours or /theirs, and counts the bytes."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Request)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received: Counter[str] = Counter()


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Platforms

    def do_POST(self) -> None:
        _, side, route = self.path.partition("?")[0].split("/", 2)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.received[side] += len(body)
        status, answer = _answer(route, body, f"{self.server.url}/{side}")
        content = b"" if answer is None else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_: object) -> None: ...


def _answer(route: str, body: bytes, url: str) -> tuple[int, Any]:
    if route.endswith("/insert"):
        return 200, {"row_ids": [row["id"] for row in json.loads(body)["events"]]}
    if route.endswith(("runs/batch", "runs/multipart", "public/scores")):
        return 202, {"message": "Accepted"}
    answers = {
        "info": _LANGSMITH_INFO,
        "sessions": [_NAMED],
        "api/public/projects": {"data": [_NAMED | {"organization": _NAMED}]},
        "api/apikey/login": {"org_info": [_NAMED | {"api_url": url, "proxy_url": url}]},
        "api/project/register": {"project": _NAMED},
        "v1/project": _NAMED,
        "v1/span_annotations": {"data": []},
    }
    return 200, None if route.endswith("v1/traces") else answers.get(route, {})


def sinks(folder: Path) -> Iterator[str]:
    bench = write_bench(folder / "bench", TRIALS)
    play(bench, repeats=1)
    with _Platforms() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in VENDORS:
            server.received.clear()
            command = [sys.executable, "-m", __name__, name, server.url]
            cost = measure(command, bench, {"PYTHONPATH": str(Path(__file__).parents[1])})
            assert min(server.received[side] for side in ("ours", "theirs")) > 100_000
            ours, theirs = map(float, cost.output.split())
            yield (
                f"{name}: {ours:.0f} µs of CPU a span, against {theirs:.0f} µs "
                f"for its own tracing API: {theirs / ours:.1f} times cheaper"
            )
        server.shutdown()


def _compare(name: str, url: str) -> None:
    """Runs in a process of its own, as the SDKs keep global state. Prints microseconds a span."""
    prefix, ours = name.upper(), f"{url}/ours"
    own = {"ENABLED": "true", "ENDPOINT": ours} | {
        "langfuse": {"PUBLIC_KEY": f"pk-{KEY}", "SECRET_KEY": KEY},
        "braintrust": {"API_KEY": KEY, "APP_URL": ours},
        "otlp": {},
    }.get(name, {"API_KEY": KEY})
    os.environ.update({f"{prefix}__{field}": value for field, value in own.items()})
    sink = create_observability_sink()
    vars(sink).update(read_back="never", sync_experiment=lambda experiment: None)
    record, flush = VENDORS[name](f"{url}/theirs")
    with RunStore(Path("out")) as store:
        trees: list[Node] = [as_tree(store.trial(row.id)) for row in store.rows()]

    def deliver() -> float:
        copy = Path(tempfile.mkdtemp(dir="."))
        shutil.copy("out/run.sqlite", copy)
        began = time.process_time()
        report = Delivery(copy, sink).finish(60)
        assert report.delivered == TRIALS, report
        return time.process_time() - began

    def trace() -> float:
        began = time.process_time()
        for count, tree in enumerate(trees, start=1):
            record(tree)
            if count % _TRIALS_PER_FLUSH == 0 or count == len(trees):
                flush()
        return time.process_time() - began

    # In turn, so that a drift in the machine's speed touches both. The first round has the imports.
    rounds = [(deliver(), trace()) for _ in range(1 + ROUNDS)]
    spans = sum(map(size, trees))
    print(*(min(seconds) / spans * 1e6 for seconds in zip(*rounds, strict=True)))


if __name__ == "__main__":
    _compare(*sys.argv[1:])
