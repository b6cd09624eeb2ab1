"""A scripted model on loopback that speaks six providers' APIs to their real SDKs."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from plurai_observability.records.events import Message
from plurai_observability.testing.scripted_answers import ScriptedAnswer, write_stream, write_whole
from plurai_observability.util.json import parsed, to_text
from plurai_observability.wire import Request, WireFormat, format_of, openai_chat

USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
HANG = object()
"""A step that never answers."""
DROP = object()
"""A step that closes the connection without an answer."""

_TOKEN_COUNTING = ("/count_tokens", "/count-tokens", ":countTokens", "/responses/input_tokens")
_WITHOUT_CALL_IDS = ("gemini", "ollama")


@dataclass
class Raw:
    """A step sent as it is, on any path.

    The body is JSON data, text for an event stream, bytes, or an iterator of bytes, each of which
    is sent as soon as it is yielded.
    """

    status: int
    body: object
    headers: dict[str, Any] = field(default_factory=dict)


def failure(
    status: int, message: str = "scripted failure", headers: dict[str, Any] | None = None
) -> Raw:
    return Raw(status, {"error": {"code": status, "message": message}}, headers or {})


class ScriptedRequest(dict[str, Any]):
    """A request's JSON body. Its attributes read alike whichever API it came in."""

    def __init__(
        self, path: str, body: dict[str, Any], conversations: Mapping[str, "ScriptedCall"]
    ) -> None:
        super().__init__(body)
        self.path = path
        self._format: WireFormat = format_of(path) or openai_chat.Format("openai_chat", "openai")
        read = self._format.read_request(path, body)
        read = read or Request(model=body.get("model"), stream=bool(body.get("stream")), items=[])
        self._items = read.items
        self._continued = conversations.get(read.continues or "")
        self.api = self._format.name
        self.model = read.model
        self.stream = read.stream
        self.tools = read.tools
        """`name`, `description` and `parameters` of each tool on offer."""

    @cached_property
    def messages(self) -> list[Message]:
        """The prompt as OpenAI chat messages, with any that `previous_response_id` stands for."""
        sent = [message for item in self._items for message in self._format.read_item(item)]
        if self._continued is None:
            return sent
        # The Responses API does not carry instructions over from the earlier call.
        request = self._continued.request
        earlier = request.messages[bool(request.get("instructions")) :]
        opening = bool(self.get("instructions"))
        return [*sent[:opening], *earlier, self._continued.message, *sent[opening:]]


@dataclass
class ScriptedCall:
    """One request, and what it was answered."""

    request: ScriptedRequest
    status: int | None = None
    """None while there is no answer."""
    message: Message = field(default_factory=dict)
    """The assistant's message as a run records it. Empty for a failure."""
    reasoning: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


class ScriptedModel:
    """A server for a `with` block. Give its `url` to a provider's client as the base URL.

    It answers in the API that a request's path names, streamed if the request asks for that:
    OpenAI Chat or Responses, Anthropic, Gemini, Bedrock Converse or Ollama.

    `script` is a list of steps, one per request, or a function from a `ScriptedRequest` to a
    step. A step is a reply's text, an HTTP status to fail with, or a map of any of these:

    - `content`, and `reasoning`: text.
    - `tool_calls`: each is `{"name": ..., "arguments": {...}}`, or in OpenAI's chat form.
    - `usage`: `input_tokens`, `output_tokens` and `cached_tokens`.
    - `delay`: seconds to wait before answering.
    - `status`: fail with it, and with `content` as the error's message.

    `calls` logs each request with its answer. `requests` and `headers` hold what arrived.
    """

    def __init__(self, script: Iterable[Any] | Callable[[ScriptedRequest], Any]) -> None:
        self.calls: list[ScriptedCall] = []
        self.requests: list[dict[str, Any]] = []
        self.headers: list[Any] = []
        self._script = script if callable(script) else list(script)
        self._by_response_id: dict[str, ScriptedCall] = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path: str, body: dict[str, Any], headers: Any) -> Raw | None:
        if path.partition("?")[0].endswith(_TOKEN_COUNTING):
            # Frameworks count tokens when they see fit, which must not use up a step.
            return failure(404, "a scripted model does not count tokens")
        call = ScriptedCall(ScriptedRequest(path, body, self._by_response_id))
        with self._lock:
            self.calls.append(call)
            self.requests.append(body)
            self.headers.append(headers)
            number = len(self.calls)
            self._by_response_id[f"resp_{number}"] = call
        step = self._step(call.request, number)
        if step is HANG:
            self._closing.wait()
        if step is HANG or step is DROP:
            return None
        if not isinstance(step, Raw):
            fields = _fields_of(step)
            if self._closing.wait(fields.pop("delay", 0)):
                return None
            step = _write(fields, call, number)
        call.status = step.status
        return step

    def _step(self, request: ScriptedRequest, number: int) -> Any:
        if callable(self._script):
            return self._script(request)
        if number <= len(self._script):
            return self._script[number - 1]
        return {"status": 400, "content": f"the script has no step {number}"}


class _Server(ThreadingHTTPServer):
    model: ScriptedModel
    # A run opens many connections at once, and the default backlog is five.
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # A client that is cancelled or times out hangs up at any point.
        with suppress(ConnectionError):
            self.handle_one_request()

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        if len(received := self.rfile.read(length)) < length:
            return
        response = self.server.model._answer(self.path, json.loads(received), self.headers)
        if response is None:
            return
        body, content_type = response.body, "application/json"
        if isinstance(body, Iterator):
            self._begin(response, "text/event-stream", {"transfer-encoding": "chunked"})
            for chunk in filter(None, body):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
            return
        if isinstance(body, str):
            body, content_type = body.encode(), "text/event-stream"
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._begin(response, content_type, {"content-length": len(data)})
        self.wfile.write(data)

    def _begin(self, response: Raw, content_type: str, framing: dict[str, Any]) -> None:
        self.send_response(response.status)
        given = {name.lower(): value for name, value in response.headers.items()}
        usual = {"content-type": content_type, "connection": "close", **framing}
        for name, value in (usual | given).items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _fields_of(step: str | int | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(step, str):
        return {"content": step}
    return {"status": step} if isinstance(step, int) else dict(step)


def _write(fields: dict[str, Any], call: ScriptedCall, number: int) -> Raw:
    """The response to send for a step, which is also noted in `call`."""
    request = call.request
    if status := fields.get("status"):
        message = fields.get("content") or "scripted failure"
        headers, body = request._format.write_error(status, message)
        return Raw(status, body, dict(headers))
    answer = _answer_of(fields, request, number)
    call.message = _message_of(answer, request.api)
    call.reasoning = answer.reasoning
    call.input_tokens, call.output_tokens = answer.input_tokens, answer.output_tokens
    if not request.stream:
        return Raw(200, write_whole(request.api, answer))
    content_type, chunks = write_stream(request.api, request.path, answer)
    return Raw(200, iter(chunks), {"content-type": content_type})


def _answer_of(fields: dict[str, Any], request: ScriptedRequest, number: int) -> ScriptedAnswer:
    calls = [
        {"id": f"call-{number}-{index}", "type": "function", **_in_chat_form(call)}
        for index, call in enumerate(fields.pop("tool_calls", None) or ())
    ]
    usage = fields.pop("usage", {})
    return ScriptedAnswer(
        number=number,
        model=request.model,
        text=fields.pop("content", None),
        tool_calls=calls,
        reasoning=fields.pop("reasoning", None),
        input_tokens=usage.get("input_tokens", USAGE["prompt_tokens"]),
        output_tokens=usage.get("output_tokens", USAGE["completion_tokens"]),
        cached_tokens=usage.get("cached_tokens", 0),
        finish_reason=fields.pop("finish_reason", "tool_calls" if calls else "stop"),
        chat_fields=fields,
    )


def _in_chat_form(call: Mapping[str, Any]) -> Mapping[str, Any]:
    if "name" not in call:
        return call
    function = {"name": call["name"], "arguments": to_text(call.get("arguments", {}))}
    return {"function": function} | ({"id": call["id"]} if "id" in call else {})


def _message_of(answer: ScriptedAnswer, api: str) -> Message:
    message: Message = {"role": "assistant", "content": answer.text or ""}
    if answer.tool_calls:
        message["tool_calls"] = [
            {
                "id": "" if api in _WITHOUT_CALL_IDS else call_id,
                "type": "function",
                "function": {"name": name, "arguments": to_text(parsed(arguments))},
            }
            for call_id, name, arguments in answer.calls()
        ]
    return message
