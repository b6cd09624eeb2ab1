"""The active scenario and the mock service, as a harness and its mocks see them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.service import MockService
from plurai_observability.mocks.session import Session, active
from plurai_observability.mocks.world import Row, World
from plurai_observability.records.scenarios import Rows
from plurai_observability.util.json import to_jsonable

if TYPE_CHECKING:
    from plurai_observability.mocks.client import MockServiceClient

bench_folder: Path | None = None
"""Where the harness is. None outside a run."""
data_files: list[Path] = []
"""The worlds, tables and other files outside the bench that its scenarios name."""


_hosted: MockService | None = None
_client: "MockServiceClient | None" = None


def configure(
    service_url: str | None = None,
    *,
    mode: Literal["connect", "local"] = "connect",
    mock_service_url: str | None = None,
) -> None:
    """Connects this process to a mock service, or with `mode="local"` hosts one in it.

    Connecting raises ConnectionError unless the service answers; there is no fallback.
    A process that connects to a trial's service joins that trial.
    """
    global _client
    if service_url and mock_service_url and service_url != mock_service_url:
        raise ValueError("Pass service_url or its alias mock_service_url, not both.")
    if mode == "local":
        host()
        return
    if mode != "connect":
        raise ValueError(f'There is no mode {mode!r}. Use "connect" or "local".')
    if not (url := service_url or mock_service_url):
        raise ValueError('Pass the URL of a mock service, or host one with mode="local".')
    from plurai_observability.mocks.client import MockServiceClient

    client = MockServiceClient(url)
    trial_id = client.health()["session_id"]
    _client = client
    if trial_id and active.in_process is None:
        active.in_process = _find(trial_id)


def host() -> MockService:
    """Makes this process's own service the one in use. It listens once asked for its URL."""
    global _hosted, _client
    _hosted, _client = _hosted or MockService(port=0), None
    return _hosted


def forget() -> None:
    """Back to before `configure`, for a service that never listened."""
    global _hosted, _client
    _hosted = _client = None


def open_remote(url: str, session_id: str, rows: Rows, agent_context: dict[str, Any]) -> Session:
    """A trial's session on a service of the user's own."""
    global _client
    from plurai_observability.mocks.client import MockServiceClient

    _client = MockServiceClient(url)
    _client.start_session(session_id, {"entities": rows}, agent_context)
    return _find(session_id)


def mock_service_url() -> str | None:
    """None before `configure`. In a run, other processes reach the trial's mocks through it."""
    if _client:
        return _client.base_url
    return _hosted.url if _hosted else None


def is_served() -> bool:
    """Whether the harness has taken `mock_service_url`, or runs on a mock service of its own."""
    return bool(_client or (_hosted and _hosted._server))


def start_session(
    session_id: str,
    initial_world_state: Mapping[str, Any],
    agent_context: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Starts a session and makes it the active one of this thread or asyncio task.

    `initial_world_state` is `{"entities": {id: fields}}`, or that inner map alone.
    """
    if _client:
        response = _client.start_session(session_id, initial_world_state, agent_context)
    else:
        response = _service()._open(session_id, initial_world_state, agent_context or {})
    active.in_context.set(_find(session_id))
    return response


def world_state_snapshot(session_id: str | None = None) -> Rows:
    """The whole world as a plain dict; `{}` when no mock service is configured."""
    if not (_client or _hosted or active.session()):
        return {}
    return get_full_state(session_id)


def get_full_state(session_id: str | None = None) -> Rows:
    """The present world of a session, by default the active one."""
    return _session(session_id).world.snapshot()


def get_events(session_id: str | None = None) -> list[dict[str, Any]]:
    """The tool events of a session, by default the active one."""
    session = _session(session_id)
    if _client:
        return _client.get_events(session.id)
    return [to_jsonable(event) for event in list(session.events)]


def _session(session_id: str | None) -> Session:
    current = active.session()
    if session_id is None or (current and current.id == session_id):
        return active.require_session()
    return _find(session_id)


def _find(session_id: str) -> Session:
    if _client is None:
        return _service()._session(session_id)
    from plurai_observability.mocks.client import RemoteSession, RemoteWorld

    world = RemoteWorld(_client, session_id)
    return RemoteSession(id=session_id, world=world, registry=registry, **world.post("context"))


def _service() -> MockService:
    if _hosted is None:
        raise RuntimeError(
            'No mock service is configured. Call plurai.configure(url) or configure(mode="local").'
        )
    return _hosted


class WorldState:
    """The world of whichever scenario is active. Reads return copies."""

    def get_entity(self, entity_id: str) -> Row | None:
        return active.require_session().world.get_entity(entity_id)

    def query(self, entity_type: str, **filters: Any) -> list[Row]:
        """The entities of a type whose fields have exactly these values, in seeding order."""
        return active.require_session().world.query(entity_type, **filters)

    def apply(self, changes: Mapping[str, Mapping[str, Any] | None]) -> None:
        """Overwrites top-level fields; None deletes an entity. A new one needs `_entity_type`."""
        active.require_session().write(changes)

    @property
    def entities(self) -> Mapping[str, Row]:
        return active.require_session().world.entities

    def generate_uuid(self) -> str:
        """The same in every play of a scenario's trial, so that recorded model calls replay."""
        session = active.session()
        return session.next_uuid() if session and session.seed else World.generate_uuid()


world_state = WorldState()


@dataclass(frozen=True)
class SimulationContext:
    agent_context: dict[str, Any]
    world_state: WorldState = world_state
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    """The scenario's `now`, or the present if it sets none."""


def get_simulation_context() -> SimulationContext:
    """Raises RuntimeError outside a scenario."""
    session = active.require_session()
    if session.now is None:
        return SimulationContext(session.agent_context)
    return SimulationContext(session.agent_context, now=datetime.fromisoformat(session.now))


def active_session_id() -> str | None:
    """In a run, the trial's `thread_id`. None outside a scenario."""
    session = active.session()
    return session.id if session else None
