"""The mock engine for many sessions, with an HTTP face for other processes."""

import threading
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from plurai_observability.mocks.errors import UnknownSession
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.handlers import DETECT, Handler, Observer
from plurai_observability.mocks.registry import Registry, registry
from plurai_observability.mocks.session import Session
from plurai_observability.mocks.world import World
from plurai_observability.records.config import ToolDescriptor

if TYPE_CHECKING:
    from plurai_observability.mocks.server import Server


class MockService:
    """World state, events and handlers, served over HTTP from `start()` until `stop()`.

    With no `handlers`, `observers` or `descriptors`, it serves those that the decorators register.
    `schemas` maps a tool to its `(input, output)` Pydantic models. Port 0 picks a free port.
    """

    def __init__(
        self,
        port: int = 8199,
        host: str = "127.0.0.1",
        handlers: Mapping[str, Callable[..., Any]] | None = None,
        observers: Mapping[str, Callable[..., Any]] | None = None,
        descriptors: Mapping[str, ToolDescriptor | Mapping[str, Any]] | None = None,
        schemas: Mapping[str, tuple[Any, Any]] | None = None,
    ) -> None:
        self._address = (host, port)
        self._server: Server | None = None
        self._starting = threading.Lock()
        self._sessions: dict[str, Session] = {}
        self._registry = registry
        if (handlers, observers, descriptors, schemas) != (None, None, None, None):
            if handlers is None:
                handlers = {name: known.function for name, known in registry.handlers.items()}
            self._registry = Registry(
                handlers={
                    name: Handler(function, *(schemas or {}).get(name, (DETECT, DETECT)))
                    for name, function in handlers.items()
                },
                observers={name: Observer(f) for name, f in (observers or {}).items()},
                descriptors={
                    name: given if isinstance(given, ToolDescriptor) else ToolDescriptor(**given)
                    for name, given in (descriptors or {}).items()
                },
            )

    @property
    def url(self) -> str:
        """Starts serving, if need be. The path holds a token: whoever has the URL has access."""
        with self._starting:
            if self._server is None:
                from plurai_observability.mocks.server import Server

                self._server = Server(self._address, self)
                tool_gate.served_outside = True
            return self._server.url

    def start(self) -> str:
        """Serves on a background thread, and returns the URL."""
        return self.url

    def stop(self) -> None:
        with self._starting:
            if self._server is not None:
                self._server.stop()
                self._server = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _open(
        self, session_id: str, world_state: Mapping[str, Any], agent_context: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Starts a session, in place of any with that id."""
        entities = world_state
        if set(world_state) == {"entities"} and "_entity_type" not in world_state["entities"]:
            entities = world_state["entities"]
        types = self._registry.config.world_state.entity_types
        self._sessions[session_id] = Session(
            id=session_id,
            world=World(seed=dict(entities), entity_types=types),
            registry=self._registry,
            agent_context=dict(agent_context),
        )
        return {"status": "ok", "session_id": session_id}

    def _session(self, session_id: str) -> Session:
        if session_id not in self._sessions:
            raise UnknownSession(
                f"The mock service has no session {session_id!r}. Call start_session() first."
            )
        return self._sessions[session_id]


class LocalMockService(MockService):
    """Deprecated: use MockService."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        warnings.warn("LocalMockService is deprecated; use MockService.", DeprecationWarning, 2)
        super().__init__(*args, **kwargs)
