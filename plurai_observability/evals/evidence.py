"""What a trial left for its evals to read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

from plurai_observability.evals.verdict import Undecided
from plurai_observability.mocks.world import World
from plurai_observability.records.config import BenchConfig
from plurai_observability.records.events import FaultEvent, Message, ToolEvent, TurnEvent
from plurai_observability.records.messages.content import text_of
from plurai_observability.records.redaction import REDACTED
from plurai_observability.records.scenarios import Changes, KnownTool, Played, Rows
from plurai_observability.util.json import to_json, to_text

T = TypeVar("T")
_UNKNOWN = (
    "The final world is unknown. A harness that owns its world reports it with world_snapshot()."
)
_BLIND = (
    "Its model calls did not pass through the gateway. Give adapt_service a command, and have the "
    "service read its model's base URL and PLURAI_MCP_URL from the environment."
)
_ANOTHER_START = (
    "The scenario's starting world has been edited since this trial was played. Run it again."
)


@dataclass(frozen=True)
class FinalWorld:
    start: World
    state: World
    changes: Changes


class Evidence:
    """A trial's events, and the world that it started from: `seed` applied over `shared`.

    `digest` names that starting world, so that a stored trial is never scored against another.
    """

    def __init__(
        self,
        played: Played,
        shared: Rows | None = None,
        seed: Changes | None = None,
        digest: str = "no digest",
        *,
        config: BenchConfig | None = None,
        resume_seed: Sequence[Message] = (),
    ) -> None:
        events, earlier = played.events, played.earlier
        self.turns = [event for event in events if isinstance(event, TurnEvent)]
        self.tool_calls = [event for event in events if isinstance(event, ToolEvent)]
        self.replies = [turn.reply for turn in self.turns]
        faults = (event for event in events if isinstance(event, FaultEvent))
        self.exception = next((fault for fault in faults if fault.owner == "agent"), None)
        self.entity_types = config.world_state.entity_types if config else {}
        self.resume_seed = resume_seed
        self.visible_tools = self.turns[-1].visible_tools if self.turns else None
        """None when every tool's calls are seen. The last turn's holds for the whole trial."""
        self.world_is_mocked = config is None or config.world_state.owner == "mock"
        self.stored = earlier is not None
        self.unstruck = (earlier or played).unstruck
        self.default_turn_limit = (earlier or played).default_turn_limit
        self.bench_tools = played.tools
        if earlier and played.tools is None and earlier.known_tools is not None:
            self.bench_tools = {
                name: KnownTool(parameters=earlier.tool_parameters.get(name))
                for name in earlier.known_tools
            }
        self.writing_tools = {name for name, tool in (played.tools or {}).items() if tool.writes}
        """Those whose descriptor has `writes_to`."""
        for name, tool in config.tools.items() if config else ():
            if tool.descriptor and tool.descriptor.writes_to:
                self.writing_tools.add(name)
        self.world_changes: Changes = {}
        self.world_digest: str | None = None
        """None when the changes are unknown."""
        self._start = shared, seed
        self._state: World | None = None
        if earlier is not None:
            self.world_changes, self.world_digest = earlier.world_changes, earlier.world_digest
            if earlier.world_digest == digest:
                self._state = state = World(shared, seed)
                changed = self.world_changes.items()
                state.replace({k: new and (state.get_entity(k) or {}) | new for k, new in changed})
        elif played.written is not None:
            self._state = state = World(shared, seed)
            state.replace(played.written)
            self.world_changes, self.world_digest = state.changes(), digest

    @classmethod
    def with_changes(cls, played: Played, changes: dict[str, Any]) -> Self:
        """For state that is not made of entities. A judge is shown `changes`, in any form."""
        evidence = cls(played)
        evidence.world_changes, evidence.world_digest = changes, "not entities"
        return evidence

    @cached_property
    def world(self) -> FinalWorld:
        """Raises `Undecided` where the final world is not known."""
        if self.is_world_hidden():
            raise Undecided(f"The service never connected to the mocks and their world. {_BLIND}")
        if self._state is None:
            raise Undecided(_ANOTHER_START if self.stored and self.world_digest else _UNKNOWN)
        return FinalWorld(World(*self._start), self._state, self.world_changes)

    def is_world_hidden(self) -> bool:
        """Whether the agent is a service that acted, if at all, on some other world than ours."""
        return self.visible_tools == [] and self.world_is_mocked

    def require_visible(self, tool: str | None = None) -> None:
        """Raises `Undecided` if this tool, or by default any, may have been called unseen."""
        if self.visible_tools is not None and tool not in self.visible_tools:
            raise Undecided(f"The service may have called {tool or 'a tool'} unseen. {_BLIND}")

    def turn(self, number: int) -> TurnEvent:
        """A negative number counts from the end. Raises `Undecided` for a turn never played."""
        if -len(self.turns) <= number < 0:
            return self.turns[number]
        for turn in self.turns:
            if turn.index == number:
                return turn
        hint = " The user's first turn is 1, and 0 is an agent's opener." if number == 0 else ""
        last = f"the last was {self.turns[-1].index}" if self.turns else "none was"
        raise Undecided(f"Turn {number} was never played; {last}.{hint}")

    def is_silent(self) -> bool:
        """Whether the agent had turns, and in none of them spoke, acted or paused."""
        if not self.turns or self.tool_calls or self.world_changes or self.exception:
            return False
        return not any(
            turn.inputs is not None
            or turn.interrupt is not None
            or any(turn.agent_state.values())
            or any(map(str.strip, all_said(turn)))
            for turn in self.turns
        )

    def intact(self, read: T) -> T:
        """Returns what an eval is about to read, unless the store redacted a part of it."""
        if self.stored and REDACTED in to_json(read):
            raise Undecided(
                "It reads a value that was redacted when the trial was stored. Run it again."
            )
        return read


def said_before(turn: TurnEvent) -> list[str]:
    """What the agent told the user in this turn before its reply."""
    if turn.said_before is not None:
        return turn.said_before
    # A watched call may be a summary's or a sub-agent's, which the user never sees.
    texts = (text_of(call.output) for call in turn.model_calls if call.output and not call.watched)
    return [text for text in texts if text and text not in turn.reply]


def all_said(turn: TurnEvent) -> list[str]:
    """Each text that the user was shown in this turn, in order."""
    asked = turn.interrupt or {}
    question = [asked.get("prompt"), *(asked.get("choices") or ())]
    texts = [*said_before(turn), turn.reply, *(to_text(part) for part in question if part)]
    return [text for text in texts if text] or [""]
