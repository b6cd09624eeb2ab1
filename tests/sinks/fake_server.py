"""A loopback HTTP server with fault switches: the base of every fake platform."""

import gzip
import http.client
import json
import re
import socket
import sys
import threading
import time
import traceback
from contextlib import closing
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

HTML = {"content-type": "text/html"}


@dataclass
class Request:
    method: str
    target: str
    """The path and query, as sent."""
    headers: dict[str, str]
    """With lower-case names."""
    body: bytes
    """Decompressed."""
    at: float = field(default_factory=time.monotonic)

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        """A list of values for each name."""
        return parse_qs(urlsplit(self.target).query)

    @property
    def json(self):
        """Strictly parsed."""
        return json.loads(self.body, parse_constant=_refuse_constant)


@dataclass
class Reply:
    status: int = 200
    body: object = b""
    """Bytes and text go as they are, and anything else as JSON."""
    headers: dict[str, str] = field(default_factory=dict)


# Besides a Reply, a fault can be one of these.
HANG = "never answer"
DRIP = "send one byte at a time, for ever"
DROP = "close the connection without storing"
STORE_THEN_DROP = "store, then close the connection"
STORE_THEN_HANG = "store, then never answer"


def route(method, pattern):
    """Marks a method as a handler. It gets the request, then the pattern's groups, unquoted."""

    def mark(handler):
        handler.route = (method, re.compile(pattern))
        return handler

    return mark


class FakeServer:
    """Subclass it with `@route` methods that return a `Reply`, or JSON data for a 200.

    Handlers run one at a time. Set `fault` to a function from a request to a fault or None.
    """

    def __init__(self, tls=None):
        self.fault = lambda request: None
        self.requests = []
        self.violations = []
        """What the client did that the platform's contract forbids. Any one fails the test."""
        self.hanging = threading.Event()
        """Set when a request is left unanswered."""
        self.lock = threading.RLock()
        self._closed = threading.Event()
        self._routes = [
            (*member.route, getattr(self, name))
            for name in dir(type(self))
            if hasattr(member := getattr(type(self), name), "route")
        ]
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations, "\n".join(self.violations[:5])

    def handle(self, request):
        """Override it to check what every request must have, such as credentials."""
        for method, pattern, handler in self._routes:
            if method == request.method and (found := pattern.fullmatch(request.path)):
                answer = handler(request, *map(unquote, found.groups("")))
                return answer if isinstance(answer, Reply) else Reply(200, answer)
        self.violations.append(f"No such route: {request.method} {request.target}")
        return Reply(404, {"detail": "not found"})

    def _answer(self, request):
        with self.lock:
            self.requests.append(request)
            fault = self.fault(request)
            if fault in (None, STORE_THEN_DROP, STORE_THEN_HANG):
                try:
                    reply = self.handle(request)
                except Exception:
                    self.violations.append(f"{request.target}: {traceback.format_exc()}")
                    reply = Reply(500, "the fake failed")
        if fault in (HANG, STORE_THEN_HANG):
            self.hanging.set()
            self._closed.wait()
        return fault or reply


class Proxy(FakeServer):
    """Puts the fault switches in front of a real server on loopback."""

    def __init__(self, upstream, tls=None):
        super().__init__(tls)
        self._upstream = urlsplit(upstream).netloc

    def handle(self, request):
        skipped = ("host", "content-length", "content-encoding", "transfer-encoding")
        headers = {name: value for name, value in request.headers.items() if name not in skipped}
        headers["accept-encoding"] = "identity"
        with closing(http.client.HTTPConnection(self._upstream, timeout=120)) as connection:
            connection.request(request.method, request.target, request.body, headers)
            response = connection.getresponse()
            kept = {
                name.lower(): value
                for name, value in response.getheaders()
                if name.lower() not in (*skipped, "connection", "date", "server")
            }
            return Reply(response.status, response.read(), kept)


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        # Clients hang up on purpose here.
        if not isinstance(sys.exception(), OSError):
            self.fake.violations.append(traceback.format_exc())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self._read_body(headers)
        if headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        fake = self.server.fake
        reply = fake._answer(Request(self.command, self.path, headers, body))
        if reply == DRIP:
            self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 1000000\r\n\r\n")
            while not fake._closed.wait(0.02):
                self.wfile.write(b" ")
        if not isinstance(reply, Reply):
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        content, sent_headers = reply.body, reply.headers
        if not isinstance(content, bytes | str):
            content = json.dumps(content)
            sent_headers = {"content-type": "application/json"} | sent_headers
        content = content.encode() if isinstance(content, str) else content
        self.send_response(reply.status)
        for name, value in (sent_headers | {"content-length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _read_body(self, headers):
        if headers.get("transfer-encoding") != "chunked":
            length = int(headers.get("content-length", 0))
            if len(body := self.rfile.read(length)) < length:
                raise ConnectionResetError("the client left in mid-request")
            return body
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def log_message(self, *_):
        pass


def _refuse_constant(name):
    raise ValueError(f"{name} is not JSON")
