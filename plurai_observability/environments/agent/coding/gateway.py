"""The loopback server that a vendor's program talks to: MCP for actions, and its model's API."""

import secrets
import threading
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from plurai_observability.environments.agent.views import AgentView, EnvironmentView
from plurai_observability.environments.frames import AskRelay
from plurai_observability.util.loopback import LoopbackRequest, LoopbackServer
from plurai_observability.wire.mcp import answer_mcp


class Gateway(LoopbackServer):
    def __init__(self, api: str, sign: str, agent: AgentView, environment: EnvironmentView) -> None:
        super().__init__(_Request)
        self.prefix = f"/{secrets.token_hex(16)}"
        self.url = f"{self.origin}{self.prefix}"
        self.api = api
        self.began = False
        """The program has the actions, and has called its model."""
        self.over = threading.Event()
        self._agent = agent
        self._environment = environment
        self._actions = {tool["function"]["name"]: tool["function"] for tool in environment.tools()}
        self._listed = False
        self._sign = sign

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

    def list_tools(self) -> Iterable[dict[str, Any]]:
        self._listed = True
        return self._actions.values()

    def call_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"content": [{"type": "text", "text": self._environment.step(name, arguments)}]}


class _Request(LoopbackRequest):
    server: Gateway

    def do_POST(self) -> None:
        gateway, path, body = self.server, self.path.partition("?")[0], self.read_body()
        if path == f"{gateway.prefix}/mcp":
            self.answer(*answer_mcp(self.command, body, "environment", gateway))
        elif (self.command, path) != ("POST", f"{gateway.prefix}/v1/{gateway.api}"):
            self.answer(HTTPStatus.NOT_FOUND)
        elif answer := gateway.call_model(body.decode(errors="replace"), dict(self.headers)):
            self.answer(answer["status"], answer["body"], answer["content_type"])

    do_GET = do_POST
