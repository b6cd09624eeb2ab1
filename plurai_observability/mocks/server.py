"""The mock service's HTTP face: `POST <url>/<operation>` with a JSON object."""

import contextvars
import hmac
import json
import re
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, Protocol

from plurai_observability.mocks.errors import UnknownSession, error_text
from plurai_observability.mocks.handlers import MockCall
from plurai_observability.mocks.session import Session, active
from plurai_observability.mocks.waiting import BLOCKING, finish
from plurai_observability.mocks.world import WorldWriteError
from plurai_observability.records.events import FaultEvent, ToolEvent
from plurai_observability.util.json import to_json, to_jsonable

MAX_BODY_BYTES = 256 * 2**20
_LINGER_SECONDS = 5

_Body = dict[str, Any]


def _call(session: Session, body: _Body) -> Any:
    call = MockCall(
        body["tool"], body["args"], body.get("call_id", ""), supplied=body.get("supplied", {})
    )
    if call.tool in session.registry.model_tools():
        call.mode = "model"
    return finish(session.call(call, BLOCKING))


_SESSION_OPERATIONS: dict[str, Callable[[Session, _Body], Any]] = {
    "context": lambda session, _: {"agent_context": session.agent_context, "now": session.now},
    "state": lambda session, _: session.world.snapshot(),
    "events": lambda session, _: list(session.events),
    "get_entity": lambda session, body: session.world.get_entity(body["entity_id"]),
    "query": lambda session, body: session.world.query(body["entity_type"], **body["filters"]),
    "apply": lambda session, body: session.world.apply(body["changes"]),
    "call": _call,
    "record": lambda session, body: session.record(ToolEvent(**to_jsonable(body["event"]))),
    "fault": lambda session, body: session.report(FaultEvent(**to_jsonable(body["fault"]))),
}


class SessionHost(Protocol):
    """What the server needs of the `MockService` that it serves."""

    _sessions: dict[str, Session]

    def _session(self, session_id: str) -> Session: ...
    def _open(
        self, session_id: str, world_state: Mapping[str, Any], agent_context: Mapping[str, Any]
    ) -> dict[str, Any]: ...


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, address: tuple[str, int], service: SessionHost) -> None:
        try:
            super().__init__(address, _Request)
        except OSError as error:
            raise OSError(
                f"The mock service cannot listen on {address[0]}:{address[1]}: {error.strerror}. "
                "Pass another port, or port=0 for a free one."
            ) from error
        self.service = service
        self.token = secrets.token_urlsafe(24)
        self.url = f"http://{address[0]}:{self.server_address[1]}/{self.token}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_bind(self) -> None:
        # The base class also looks up this machine's name, which can take seconds.
        TCPServer.server_bind(self)

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, operation: str, body: _Body) -> Any:
        if operation == "health":
            trial = active.in_process
            serves_it = trial is not None and trial.id in self.service._sessions
            return {"status": "ok", "session_id": trial.id if trial and serves_it else None}
        if operation == "start":
            return self.service._open(
                body["session_id"], body["world_state"], body["agent_context"]
            )
        session = self.service._session(body["session_id"])
        active.in_context.set(session)
        return _SESSION_OPERATIONS[operation](session, body)


class _Request(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        token, _, operation = self.path.lstrip("/").partition("/")
        length = self.headers.get("Content-Length", "")
        if not hmac.compare_digest(token.encode(), self.server.token.encode()):
            self._turn_away(HTTPStatus.FORBIDDEN, "Use the service's whole URL, with its token.")
        elif not re.fullmatch("[0-9]{1,20}", length):
            self._turn_away(HTTPStatus.LENGTH_REQUIRED, "Send the body with its Content-Length.")
        elif int(length) > MAX_BODY_BYTES:
            message = f"The request is over the limit of {MAX_BODY_BYTES >> 20} MB. Send less."
            self._turn_away(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        else:
            self._answer(operation, self.rfile.read(int(length)))

    def log_message(self, format: str, *args: Any) -> None:
        """Silent: the path holds the token."""

    def _answer(self, operation: str, body: bytes) -> None:
        try:
            result = contextvars.Context().run(self.server.answer, operation, json.loads(body))
        except UnknownSession as error:
            self._refuse(HTTPStatus.NOT_FOUND, str(error))
        except WorldWriteError as error:
            self._refuse(HTTPStatus.CONFLICT, str(error))
        except Exception as error:
            self._refuse(HTTPStatus.BAD_REQUEST, f"Malformed request: {error_text(error)}")
        else:
            self._send(HTTPStatus.OK, {"result": to_jsonable(result)})

    def _turn_away(self, status: HTTPStatus, message: str) -> None:
        """Discards the body: a client that is cut off while sending never reads the refusal."""
        with suppress(OSError):
            self._refuse(status, message)
            self.connection.settimeout(_LINGER_SECONDS)
            self.connection.shutdown(socket.SHUT_WR)
            while self.connection.recv(2**16):
                pass

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(status, {"error": message})

    def _send(self, status: HTTPStatus, data: _Body) -> None:
        body = to_json(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
