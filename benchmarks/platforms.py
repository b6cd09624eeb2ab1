"""Whether a slow or dead platform slows the trials."""

import gzip
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

from benchmarks.measuring import play
from benchmarks.workload import write_bench
from plurai_observability.store.reader import RunStore


class Collector(ThreadingHTTPServer):
    """An OTLP endpoint on loopback that counts bytes and answers `status` after `delay`."""

    def __init__(self, status: int = 200, delay: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Request)
        self.status, self.delay, self.received = status, delay, 0
        endpoint = f"http://127.0.0.1:{self.server_port}"
        self.settings = {"OTLP__ENABLED": "true", "OTLP__ENDPOINT": endpoint}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A run that has ended hangs up on a slow answer."""


class _Request(BaseHTTPRequestHandler):
    server: Collector

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        zipped = self.headers["Content-Encoding"] == "gzip"
        self.server.received += len(gzip.decompress(body) if zipped else body)
        time.sleep(self.server.delay)
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None: ...


def outage(folder: Path) -> Iterator[str]:
    bench = write_bench(folder / "bench", 1000)

    def seconds_playing(settings: dict[str, str]) -> float:
        play(bench, "--delivery-timeout", 0, env=settings, repeats=1)
        with RunStore(bench / "out") as store:
            ended = max(store.trial(row.id).result.ended_at for row in store.rows())
            return ended - store.info.started_at

    with Collector(delay=5) as slow, Collector(503) as down:
        cases = {"no sink": {}, "slow (5 s)": slow.settings, "down (503)": down.settings}
        # In turn, so that a drift in the machine's speed touches every case.
        rounds = [[seconds_playing(settings) for settings in cases.values()] for _ in range(3)]
    assert slow.received and down.received, "the runs never tried to deliver"
    best = [min(seconds) for seconds in zip(*rounds, strict=True)]
    for name, seconds in zip(cases, best, strict=True):
        yield f"{name}: {seconds:.2f} s to finish the trials, {seconds / best[0] - 1:+.0%}"
