"""`plurai.mcp_url`, which serves the trial's mocks to any MCP client."""

import functools
import importlib
import secrets
import threading
from http import HTTPStatus
from typing import Any
from weakref import WeakSet

from plurai_observability.harness import lifetime
from plurai_observability.harness.services.schemas import definition_of, mocked_tools
from plurai_observability.integrations.mcp import argument_mistake, as_tool_result
from plurai_observability.mocks.errors import MockToolError, error_text
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.routes import Route
from plurai_observability.mocks.session import HarnessFault, Session, active
from plurai_observability.util.json import to_jsonable
from plurai_observability.util.loopback import LoopbackRequest, LoopbackServer
from plurai_observability.wire.mcp import answer_mcp

_ANOTHER_TRIAL = (
    "An MCP client used the address of a trial that has ended. Call plurai.mcp_url() anew in each "
    "trial, or once while simulate.py is imported."
)

connected: "WeakSet[Session]" = WeakSet()
"""The trials in which a client has reached the server."""


def mcp_url() -> str:
    """The address of an MCP server (streamable HTTP, on loopback) whose tools are the mocks.

    Taken in a trial, it serves that trial alone. Taken while the harness is imported, it serves
    whichever trial this process is playing.
    """
    return address_of(active.session()).url


class McpAddress:
    """The mocks as one address serves them."""

    def __init__(self, url: str, session: Session | None) -> None:
        self.url = url
        self.has_ended = False
        self._session = session

    def session(self) -> Session | None:
        return self._session or (None if self.has_ended else active.in_process)

    def end(self) -> None:
        self.has_ended, self._session = True, None

    def list_tools(self) -> list[dict[str, Any]]:
        return list(filter(None, map(_definition, mocked_tools())))

    def call_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        if (session := self.session()) is None:
            return as_tool_result("No trial is under way, so there is no world to act on.", True)
        # The request has a thread of its own, so this does not outlive it.
        active.in_context.set(session)
        try:
            if not registry.is_mocked(name):
                return _refuse(name, arguments)
            return as_tool_result(to_jsonable(_call_mock(name, arguments)), False)
        except MockToolError as error:
            return as_tool_result(error.message, True)
        except Exception as error:
            # It is a HarnessFault, which has been counted, or what the scenario has injected.
            return as_tool_result(error_text(error), True)


def _definition(tool: str) -> dict[str, Any] | None:
    try:
        return _checked_definition(tool, registry.handlers.get(tool))
    except Exception as error:
        cause = str(error).partition("\n")[0]
        fault = HarnessFault(f"The mock of {tool} has no schema that MCP can serve. {cause}")
        if active.session() is None:
            raise fault from None
        return None


@functools.cache
def _checked_definition(tool: str, handler: object) -> dict[str, Any]:
    """The handler is part of the cache's key, since a hook may register another."""
    jsonschema = importlib.import_module("jsonschema")
    definition: dict[str, Any] = to_jsonable(definition_of(tool))
    schema = definition["parameters"]
    jsonschema.validators.validator_for(schema).check_schema(schema)
    return definition


def _call_mock(tool: str, arguments: dict[str, Any]) -> Any:
    if (definition := _definition(tool)) is None:
        raise MockToolError(f"{tool} is broken.")
    schema = definition["parameters"]
    route = Route(
        tool=tool,
        mode=registry.mode_of(tool),
        is_argument=lambda name: True,
        schema_names=lambda: schema.get("properties") or None,
        mistake=argument_mistake(schema, arguments),
    )
    return route.wrap(lambda **_: None)(**arguments)


def _refuse(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """A tool that a model made up is the agent's mistake. Any other is missing from the bench."""
    if tool not in tool_gate.made_up:
        # This raises for a tool that the gate stops.
        tool_gate.mode_now(tool, arguments)
        raise HarnessFault(
            f"The agent called {tool!r} at plurai.mcp_url(), which serves only mocks. Mock it "
            f'with @plurai.mock("{tool}"), or keep the agent\'s connection to its real server.'
        )
    return as_tool_result(f"Unknown tool: {tool}", True)


class _Server(LoopbackServer):
    """It lasts as long as the process, since an address may be taken before any trial."""

    def __init__(self) -> None:
        super().__init__(_Request)
        self.by_path: dict[str, McpAddress] = {}
        self.by_session: dict[Session | None, McpAddress] = {}
        self.start()


class _Request(LoopbackRequest):
    server: _Server

    def do_POST(self) -> None:
        body = self.read_body()
        address = self.server.by_path.get(self.path.partition("?")[0].rstrip("/"))
        if address is None:
            self.answer(HTTPStatus.NOT_FOUND)
        elif address.has_ended:
            # Otherwise an agent that was left without its tools would take the blame.
            self.answer(HTTPStatus.GONE, str(HarnessFault(_ANOTHER_TRIAL)), "text/plain")
        else:
            if session := address.session():
                connected.add(session)
            try:
                self.answer(*answer_mcp(self.command, body, "plurai", address))
            except HarnessFault as fault:
                self.answer(HTTPStatus.INTERNAL_SERVER_ERROR, str(fault), "text/plain")

    do_GET = do_DELETE = do_POST


_server: _Server | None = None
_lock = threading.Lock()


def address_of(session: Session | None) -> McpAddress:
    global _server
    with _lock:
        server = _server = _server or _Server()
        tool_gate.served_outside = True
        if session not in server.by_session:
            path = f"/{secrets.token_hex(16)}/mcp"
            address = McpAddress(server.origin + path, session)
            server.by_path[path] = server.by_session[session] = address
            if session is not None and lifetime.current is not None:
                lifetime.current.cleanups.callback(lambda: server.by_session.pop(session).end())
        return server.by_session[session]
