"""A scripted model on loopback that speaks OpenAI's chat API to real SDKs.

with ModelServer([calls("get_order", order_id="o1"), "It has shipped."]) as server:
    client = openai.OpenAI(base_url=server.url, api_key="test")
"""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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
    headers: dict = field(default_factory=dict)


def failure(status, message="scripted failure", headers=None):
    return Raw(status, {"error": {"code": status, "message": message}}, headers or {})


def calls(tool, /, **arguments):
    """An assistant message that calls one tool. The server gives the call its id."""
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"type": "function", "function": function}]}


class ModelServer:
    """`script` is a list of steps, one per request, or a function from request body to step.

    A step is a reply's text, an assistant message, a `Raw`, `HANG` or `DROP`. `requests` and
    `headers` hold what arrived.
    """

    def __init__(self, script):
        self.requests = []
        self.headers = []
        self._script = script if callable(script) else list(script)
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request, headers):
        """The response to send, or None to send none."""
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
        return step if isinstance(step, Raw) else _completion(step, request, number)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.model.answer(request, self.headers)
        if response is None:
            return
        streamed = isinstance(response.body, str)
        body = (response.body if streamed else json.dumps(response.body)).encode()
        self.send_response(response.status)
        defaults = {
            "Content-Type": "text/event-stream" if streamed else "application/json",
            "Content-Length": len(body),
        }
        for name, value in (defaults | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _completion(step, request, number):
    message = {"role": "assistant", **({"content": step} if isinstance(step, str) else step)}
    if tool_calls := message.get("tool_calls"):
        message["tool_calls"] = [
            {"id": f"call-{number}-{index}", **call} for index, call in enumerate(tool_calls)
        ]
    choice = {"index": 0, "finish_reason": "tool_calls" if tool_calls else "stop"}
    body = {"id": f"chatcmpl-{number}", "created": 0, "model": request.get("model"), "usage": USAGE}
    if not request.get("stream"):
        choices = [{**choice, "message": message}]
        return Raw(200, {**body, "object": "chat.completion", "choices": choices})
    for index, call in enumerate(message.get("tool_calls") or ()):
        call["index"] = index
    chunk = {**body, "object": "chat.completion.chunk", "choices": [{**choice, "delta": message}]}
    return Raw(200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n")
