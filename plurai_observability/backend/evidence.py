"""What a trial left for its evals to read."""

from dataclasses import dataclass

from plurai_observability.records.events import ToolEvent, TurnEvent
from plurai_observability.records.scenarios import Changes, Played, Rows
from plurai_observability.world.state import World


class Undecided(Exception):
    """An eval can say neither pass nor fail. The message says why."""


@dataclass(frozen=True)
class FinalWorld:
    state: World
    changes: Changes


class Evidence:
    def __init__(self, played: Played, shared: Rows, seed: Changes) -> None:
        self.turns = [event for event in played.events if isinstance(event, TurnEvent)]
        self.tool_calls = [event for event in played.events if isinstance(event, ToolEvent)]
        self.replies = [turn.reply for turn in self.turns]
        self.known_world = None
        if played.written is not None:
            state = World(shared, seed)
            state.replace(played.written)
            self.known_world = FinalWorld(state, state.changes())

    @property
    def world(self) -> FinalWorld:
        if self.known_world is None:
            raise Undecided(
                "The final world is unknown. A harness that owns its world reports it with "
                "world_snapshot()."
            )
        return self.known_world
