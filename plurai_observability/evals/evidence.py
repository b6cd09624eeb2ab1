"""What a trial left for its evals to read."""

from dataclasses import dataclass
from typing import TypeVar

from plurai_observability.mocks.world import World
from plurai_observability.records.events import ToolEvent, TurnEvent
from plurai_observability.records.redaction import REDACTED
from plurai_observability.records.scenarios import Changes, Played, Rows
from plurai_observability.util.json import to_json

T = TypeVar("T")
_UNKNOWN = (
    "The final world is unknown. A harness that owns its world reports it with world_snapshot()."
)
_ANOTHER_START = (
    "The scenario's starting world has been edited since this trial was played. Run it again."
)


class Undecided(Exception):
    """An eval can say neither pass nor fail. The message says why."""


@dataclass(frozen=True)
class FinalWorld:
    state: World
    changes: Changes


class Evidence:
    """`digest` is that of the starting world: `seed` over `shared`."""

    def __init__(self, played: Played, shared: Rows, seed: Changes, digest: str) -> None:
        self.turns = [event for event in played.events if isinstance(event, TurnEvent)]
        self.tool_calls = [event for event in played.events if isinstance(event, ToolEvent)]
        self.replies = [turn.reply for turn in self.turns]
        self.stored = played.earlier is not None
        self.world_changes: Changes = {}
        self.world_digest: str | None = None
        """None when the changes are unknown."""
        self._state: World | None = None
        if (earlier := played.earlier) is not None:
            self.world_changes, self.world_digest = earlier.world_changes, earlier.world_digest
            if earlier.world_digest == digest:
                self._state = state = World(shared, seed)
                changed = self.world_changes.items()
                state.replace({k: new and (state.get_entity(k) or {}) | new for k, new in changed})
        elif played.written is not None:
            self._state = state = World(shared, seed)
            state.replace(played.written)
            self.world_changes, self.world_digest = state.changes(), digest

    @property
    def world(self) -> FinalWorld:
        if self._state is None:
            raise Undecided(_ANOTHER_START if self.world_digest else _UNKNOWN)
        return FinalWorld(self._state, self.world_changes)

    def intact(self, read: T) -> T:
        """Returns what an eval is about to read, unless the store redacted a part of it."""
        if self.stored and REDACTED in to_json(read):
            raise Undecided(
                "It reads a value that was redacted when the trial was stored. Run it again."
            )
        return read
