"""The active scenario, as a harness and its mocks see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from plurai_observability.world import active
from plurai_observability.world.state import Row, World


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
        return World.generate_uuid()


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
