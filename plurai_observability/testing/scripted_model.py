"""A scripted model on loopback that speaks OpenAI's chat API to real SDKs."""

import json
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
HANG = object()
"""A step that never answers."""
DROP = object()
"""A step that closes the connection without an answer."""


@dataclass
class Raw:
    """A step sent as it is, on any path: JSON, or text as an event stream."""

    status: int
    body: object
    headers: dict[str, Any] = field(default_factory=dict)


def failure(
    status: int, message: str = "scripted failure", headers: dict[str, Any] | None = None
) -> Raw:
    return Raw(status, {"error": {"code": status, "message": message}}, headers or {})


class ScriptedModel:
    """A server for a `with` block. Give any OpenAI client its `url`.

    `script` is a list of steps, one per request, or a function from a request's body to a step.
    A step is a reply's text, an assistant message (its tool calls are given ids), or an HTTP
    status to fail with. `requests` and `headers` hold what arrived.
    """

    def __init__(self, script: Iterable[Any] | Callable[[dict[str, Any]], Any]) -> None:
        self.requests: list[dict[str, Any]] = []
        self.headers: list[Any] = []
        self._script = script if callable(script) else list(script)
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request: dict[str, Any], headers: Any) -> Raw | None:
        with self._lock:
            self.requests.append(request)
            self.headers.append(headers)
            number = len(self.requests)
        if callable(self._script):
            step = self._script(request)
        elif number <= len(self._script):
            step = self._script[number - 1]
        else:
            step = failure(400, f"the script has no step {number}")
        if step is HANG:
            self._closing.wait()
        if step is HANG or step is DROP:
            return None
        if isinstance(step, int):
            return failure(step)
        return step if isinstance(step, Raw) else _completion(step, request, number)


class _Server(ThreadingHTTPServer):
    model: ScriptedModel
    # A run opens many connections at once, and the default backlog is five.
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def handle(self) -> None:
        # A client that is cancelled or times out hangs up at any point.
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        if len(received := self.rfile.read(length)) < length:
            return
        request = json.loads(received)
        response = self.server.model._answer(request, self.headers)
        if response is None:
            return
        streamed = isinstance(response.body, str)
        body = (str(response.body) if streamed else json.dumps(response.body)).encode()
        self.send_response(response.status)
        defaults = {
            "Content-Type": "text/event-stream" if streamed else "application/json",
            "Content-Length": len(body),
        }
        for name, value in (defaults | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _completion(step: str | Mapping[str, Any], request: dict[str, Any], number: int) -> Raw:
    message: dict[str, Any] = {"content": step} if isinstance(step, str) else dict(step)
    message = {"role": "assistant", **message}
    if tool_calls := message.get("tool_calls"):
        message["tool_calls"] = [
            {"id": f"call-{number}-{index}", "type": "function", **call}
            for index, call in enumerate(tool_calls)
        ]
    finish_reason = message.pop("finish_reason", "tool_calls" if tool_calls else "stop")
    choice = {"index": 0, "finish_reason": finish_reason}
    body = {"id": f"chatcmpl-{number}", "created": 0, "model": request.get("model"), "usage": USAGE}
    if not request.get("stream"):
        choices = [{**choice, "message": message}]
        return Raw(200, {**body, "object": "chat.completion", "choices": choices})
    for index, call in enumerate(message.get("tool_calls") or ()):
        call["index"] = index
    chunk = {**body, "object": "chat.completion.chunk", "choices": [{**choice, "delta": message}]}
    return Raw(200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n")
