"""The loopback server that a vendor's program talks to: MCP for actions, and its model's API."""

import json
import secrets
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, Self

from plurai_observability.environments.agent.views import AgentView, EnvironmentView
from plurai_observability.environments.frames import AskRelay
from plurai_observability.util.version import __version__

# Revisions in which a server of plain tools may answer each POST with one JSON body.
_MCP_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_METHOD_NOT_FOUND = -32601


class Gateway(ThreadingHTTPServer):
    def __init__(self, api: str, sign: str, agent: AgentView, environment: EnvironmentView) -> None:
        super().__init__(("127.0.0.1", 0), _Request)
        self.prefix = f"/{secrets.token_hex(16)}"
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.prefix}"
        self.api = api
        self.began = False
        """The program has the actions, and has called its model."""
        self.over = threading.Event()
        self._agent = agent
        self._environment = environment
        self._actions = {tool["function"]["name"]: tool["function"] for tool in environment.tools()}
        self._listed = False
        self._sign = sign

    def server_bind(self) -> None:
        # The base class also looks up this machine's name, which can take seconds.
        TCPServer.server_bind(self)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def call_model(self, body: str, headers: dict[str, str]) -> dict[str, Any] | None:
        """The provider's response, or None if the program should now be stopped.

        That is so when the episode is over, or when the model was not offered the actions.
        """
        if self.began or not self._actions or (self._listed and self._sign in body):
            self.began = True
            # After the episode's end too: the request holds the results of the program's own tools.
            reply = self._agent._runner.ask(AskRelay(ask="relay", body=body, headers=headers))
            if "response" in reply:
                return reply["response"]
        self.over.set()
        return None

    def answer_mcp(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        result: dict[str, Any]
        match method:
            case "initialize":
                asked = params.get("protocolVersion")
                result = {
                    "protocolVersion": asked if asked in _MCP_VERSIONS else _MCP_VERSIONS[0],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "environment", "version": __version__},
                }
            case "ping":
                result = {}
            case "tools/list":
                self._listed = True
                result = {"tools": list(map(_as_mcp_tool, self._actions.values()))}
            case "tools/call":
                observation = self._environment.step(params["name"], params.get("arguments"))
                result = {"content": [{"type": "text", "text": observation}]}
            case _:
                return {"error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
        return {"result": result}


def _as_mcp_tool(action: dict[str, Any]) -> dict[str, Any]:
    schema = action["parameters"]
    return {"name": action["name"], "description": action["description"], "inputSchema": schema}


class _Request(BaseHTTPRequestHandler):
    server: Gateway

    def do_POST(self) -> None:
        gateway, path = self.server, self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        if path == f"{gateway.prefix}/mcp":
            self._mcp(json.loads(body))
        elif path != f"{gateway.prefix}/v1/{gateway.api}":
            self._send(HTTPStatus.NOT_FOUND)
        elif answer := gateway.call_model(body, dict(self.headers)):
            self._send(answer["status"], answer["body"], answer["content_type"])

    def do_GET(self) -> None:
        """Answers 405 for MCP, which tells the client that no notifications will be streamed."""
        is_mcp = self.path.endswith("/mcp")
        self._send(HTTPStatus.METHOD_NOT_ALLOWED if is_mcp else HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: Any) -> None:
        """Silent: the path holds the token."""

    def _mcp(self, message: dict[str, Any]) -> None:
        if "id" not in message or "method" not in message:
            self._send(HTTPStatus.ACCEPTED)
            return
        answer = self.server.answer_mcp(message["method"], message.get("params") or {})
        self._send(HTTPStatus.OK, json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}))

    def _send(self, status: int, text: str = "", content_type: str = "application/json") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
