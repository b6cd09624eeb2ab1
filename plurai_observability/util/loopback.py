"""A small HTTP server for programs on this machine, on a free port of the loopback address."""

import contextlib
import threading
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, Self


class LoopbackServer(ThreadingHTTPServer):
    """Any local program can connect, so a subclass puts a token in the paths that it answers."""

    # An agent may open many connections at once, and the default backlog is five.
    request_queue_size = 128

    def __init__(self, handler: type["LoopbackRequest"]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.origin = f"http://127.0.0.1:{self.server_address[1]}"

    def server_bind(self) -> None:
        # The base class also looks up this machine's name, which can take seconds.
        TCPServer.server_bind(self)

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class LoopbackRequest(BaseHTTPRequestHandler):
    """Each connection carries one request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # A client that is cancelled or stopped hangs up at any point.
        with contextlib.suppress(ConnectionError):
            self.handle_one_request()

    def log_message(self, format: str, *args: Any) -> None:
        """Silent, because the path holds a token."""

    def read_body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline().partition(b";")[0].strip() or b"0", 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return bytes(body)

    def begin_answer(self, status: int, headers: Iterable[tuple[str, str]]) -> None:
        self.send_response_only(status)
        for name, value in (*headers, ("Connection", "close")):
            self.send_header(name, value)
        self.end_headers()

    def answer(self, status: int, text: str = "", content_type: str = "application/json") -> None:
        body = text.encode()
        headers = {"Content-Type": content_type, "Content-Length": str(len(body))}
        self.begin_answer(status, headers.items())
        self.wfile.write(body)
