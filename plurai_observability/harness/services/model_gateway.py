"""The address that a service takes for its model's provider, so that the watcher sees its calls."""

import contextlib
import queue
import secrets
import select
import socket
import threading
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from plurai_observability.harness.services.client import client_for
from plurai_observability.mocks.errors import error_text
from plurai_observability.mocks.gate import service_has_mocks
from plurai_observability.mocks.session import HarnessFault
from plurai_observability.util.json import to_json
from plurai_observability.util.loopback import LoopbackRequest, LoopbackServer
from plurai_observability.watcher.calls import CallStopped, WatchedCall, begin, unwatched

_OPENAI = "https://api.openai.com/v1"
_ANTHROPIC = "https://api.anthropic.com"
# The variables that SDKs read their base URL from, each with the URL that it stands for if unset.
_USUAL_URLS = {
    "OPENAI_BASE_URL": _OPENAI,
    "OPENAI_API_BASE": _OPENAI,
    "ANTHROPIC_BASE_URL": _ANTHROPIC,
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    "AZURE_OPENAI_ENDPOINT": "",
}
# These describe one connection or one encoding of the body, and the gateway makes its own.
_NOT_FORWARDED = frozenset(
    {"host", "connection", "keep-alive", "upgrade", "te", "expect", "transfer-encoding"}
    | {"content-length", "accept-encoding", "proxy-authorization", "proxy-connection"}
)
_POLL_SECONDS = 0.02


def providers_in(variables: Mapping[str, str]) -> dict[str, str]:
    """The base URL that each usual variable would have led the service to."""
    given = {name: variables[name] for name in _USUAL_URLS if variables.get(name)}
    # Libraries differ in which of the two they read, and a key must go only where it was meant to.
    if openai := given.get("OPENAI_BASE_URL") or given.get("OPENAI_API_BASE"):
        given = {"OPENAI_BASE_URL": openai, "OPENAI_API_BASE": openai} | given
    return {name: url for name, url in (_USUAL_URLS | given).items() if url}


class ModelGateway(LoopbackServer):
    """One trial's. It forwards only to the given providers, with the service's own credentials."""

    def __init__(
        self,
        providers: Mapping[str, str],
        has_mocks: Callable[[], bool],
        check_tools: Callable[[list[dict[str, Any]]], None],
    ) -> None:
        super().__init__(_Request)
        self.has_mocks = has_mocks
        self.check_tools = check_tools
        """It is shown the tools that each request offers, and may raise HarnessFault."""
        self.model_calls = 0
        self.has_stopped = False
        """A model's answer was kept from the service, and the reason has been reported."""
        self.open_requests: set[object] = set()
        tokens = {name: secrets.token_hex(16) for name in providers}
        self.providers = {tokens[name]: url.rstrip("/") for name, url in providers.items()}
        self.variables = {name: f"{self.origin}/{token}" for name, token in tokens.items()}

    def settle(self, seconds: float) -> None:
        """Waits for the calls that are under way, so that each is recorded with its true end."""
        deadline = time.monotonic() + seconds
        while self.open_requests and time.monotonic() < deadline:
            time.sleep(0.002)


@dataclass
class _Head:
    status: int
    headers: Iterable[tuple[str, str]]


_Part = _Head | bytes


class _HungUp(BaseException):
    """The service has stopped waiting. It is no Exception, so the watcher sees a cancellation."""


class _Request(LoopbackRequest):
    server: ModelGateway
    _has_begun = False

    def do_POST(self) -> None:
        body = self.read_body()
        token, slash, rest = self.path[1:].partition("/")
        if (base := self.server.providers.get(token)) is None:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such address.")
            return
        if base == _ANTHROPIC and not rest.startswith(("v1/", "api/")):
            # The Vercel AI SDK expects the base URL to end in the version.
            base += "/v1"
        self.server.open_requests.add(self)
        service_has_mocks.set(self.server.has_mocks)
        try:
            if self.server.has_stopped:
                raise CallStopped
            self._relay(base + slash + rest, body)
        except CallStopped:
            self.server.has_stopped = True
            self._refuse(HTTPStatus.BAD_REQUEST, "The trial has been stopped.")
        finally:
            self.server.open_requests.discard(self)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def _relay(self, url: str, body: bytes) -> None:
        parts = urlsplit(url)
        path = f"{parts.path}?{parts.query}".removesuffix("?")
        headers = {k: v for k, v in self.headers.items() if k.lower() not in _NOT_FORWARDED}
        call = begin(self.command, path, lambda: body, headers)
        self.server.model_calls += call is not None
        if call:
            self._check(call)
        try:
            if call and call.times_out:
                raise TimeoutError("The read operation timed out")
            if call and (canned := call.canned):
                self._pass_on([_Head(canned.status, canned.headers.items()), canned.body], call)
            else:
                with contextlib.closing(self._forwarded(url, headers, body)) as answer:
                    self._pass_on(answer, call)
        except _HungUp as error:
            if call:
                call.fail(error)
        except Exception as error:
            if call:
                call.fail(error)
            is_late = isinstance(error, TimeoutError)
            status = HTTPStatus.GATEWAY_TIMEOUT if is_late else HTTPStatus.BAD_GATEWAY
            self._refuse(status, f"The provider did not answer. {error_text(error)}")

    def _check(self, call: WatchedCall) -> None:
        # The gate takes a forced tool for an output tool unless it finds a function of that name,
        # which it cannot look for in a service.
        call.request.forced_tool = None
        try:
            self.server.check_tools(call.request.tools)
        except HarnessFault:
            call.record.error, call.record.error_owner = "It was not sent.", "harness"
            call.close()
            raise CallStopped from None

    def _pass_on(self, answer: Iterable[_Part], call: WatchedCall | None) -> None:
        """The watcher gets each piece first, so that it can keep a tool call from the service."""
        parts = iter(answer)
        head = next(parts)
        assert isinstance(head, _Head)
        headers = [
            (name, value)
            for name, value in head.headers
            if name.lower() not in (*_NOT_FORWARDED, "content-encoding")
        ]
        pieces: Iterable[bytes] = (part for part in parts if isinstance(part, bytes) and part)
        if call:
            kind = next((v for name, v in headers if name.lower() == "content-type"), None)
            call.respond(head.status, kind)
            if not call.request.stream or head.status >= HTTPStatus.MULTIPLE_CHOICES:
                whole = b"".join(pieces)
                call.finish(whole)
                pieces = [whole] if whole else []
        for piece in pieces:
            if call:
                call.feed(piece)
            self._send_chunk(head.status, headers, piece)
        if call:
            call.finish()
        self._send_chunk(head.status, headers, b"")

    def _send_chunk(self, status: int, headers: list[tuple[str, str]], piece: bytes) -> None:
        """An empty piece ends the body."""
        try:
            if not self._has_begun:
                self._has_begun = True
                self.begin_answer(status, [*headers, ("Transfer-Encoding", "chunked")])
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        except OSError:
            raise _HungUp from None

    def _forwarded(
        self, url: str, headers: dict[str, str], body: bytes
    ) -> Generator[_Part, None, None]:
        """Another thread waits for the provider, so that this one notices if the service leaves."""
        arrived: queue.SimpleQueue[_Part | Exception | None] = queue.SimpleQueue()
        is_unwanted = threading.Event()

        def fetch() -> None:
            try:
                client = client_for(url, keeps_connections=True)
                with (
                    unwatched(),
                    client.stream(self.command, url, headers=headers, content=body) as response,
                ):
                    arrived.put(_Head(response.status_code, response.headers.multi_items()))
                    for piece in response.iter_bytes():
                        if is_unwanted.is_set():
                            return
                        arrived.put(piece)
                arrived.put(None)
            except Exception as error:
                arrived.put(error)

        threading.Thread(target=fetch, daemon=True).start()
        try:
            while True:
                try:
                    part = arrived.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    self._require_listener()
                    continue
                if part is None:
                    return
                if isinstance(part, Exception):
                    raise part
                yield part
        finally:
            is_unwanted.set()

    def _require_listener(self) -> None:
        try:
            is_readable = select.select([self.connection], [], [], 0)[0]
            if is_readable and not self.connection.recv(1, socket.MSG_PEEK):
                raise _HungUp
        except OSError:
            raise _HungUp from None

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        """An answer that has begun gets no last chunk, so the client knows that it broke off."""
        if not self._has_begun:
            self.answer(status, to_json({"error": {"message": message}}))
