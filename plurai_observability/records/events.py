"""What happens in a trial. Times are seconds since the epoch; values are clean JSON data.

A turn's tool events come first, in the order they started, then its turn event, then its faults.
Stored runs hold these records, so a new field needs a default and no field is ever renamed.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

Message = dict[str, Any]
"""An OpenAI chat message: `role`, `content`, and `tool_calls`, `tool_call_id` or `name`."""

ToolStatus = Literal["ok", "error", "not_dispatchable", "denied", "interrupted"]
"""An interrupted call paused to ask the user, and runs again when the user has answered."""
Owner = Literal["agent", "harness", "simulator", "provider"]


@dataclass(kw_only=True)
class ModelCall:
    """One call to a language model. A token count that nobody reported is None, never 0."""

    role: Literal["agent", "simulator", "judge", "tool"] = "agent"
    model: str | None = None
    provider: str | None = None
    input: list[Message] = field(default_factory=list)
    """Only the messages that are new since the previous call."""
    output: Message = field(default_factory=dict)
    input_tokens: int | None = None
    """Includes `cached_tokens`."""
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost: float | None = None
    """US dollars."""
    started_at: float = 0.0
    ended_at: float = 0.0


@dataclass(kw_only=True)
class AgentSpan:
    """A span that the agent made itself with OpenTelemetry."""

    span_id: str
    parent_id: str | None = None
    name: str
    started_at: float
    ended_at: float
    attributes: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


@dataclass(kw_only=True)
class ToolEvent:
    """One execution of a tool. `result` is the failure's text or value unless `status` is ok."""

    kind: Literal["tool"] = "tool"
    turn: int
    tool: str
    args: dict[str, Any] = field(default_factory=dict)
    call_id: str = ""
    result: Any = None
    status: ToolStatus = "ok"
    mode: Literal["mock", "observe", "real", "model"] = "real"
    injected: bool = False
    """The scenario's `inject` changed this call."""
    refusal: dict[str, Any] | None = None
    world_changes: dict[str, Any] = field(default_factory=dict)
    app: str | None = None
    """Set for a step of an episode, and only then. `action` is the App's own name for `tool`."""
    action: str | None = None
    reward: float | None = None
    """The sum of a step's `rewards`. None when one of them could not be computed."""
    rewards: dict[str, float | None] = field(default_factory=dict)
    """By Verifier."""
    started_at: float = 0.0
    ended_at: float = 0.0

    @property
    def failed(self) -> bool:
        return self.status not in ("ok", "interrupted")


@dataclass(kw_only=True)
class TurnEvent:
    """One exchange: the user's message and the agent's answer. An opener is turn 0."""

    kind: Literal["turn"] = "turn"
    index: int
    user: str = ""
    reply: str = ""
    agent_state: dict[str, Any] = field(default_factory=dict)
    model_calls: list[ModelCall] = field(default_factory=list)
    spans: list[AgentSpan] = field(default_factory=list)
    files: list[dict[str, Any]] = field(default_factory=list)
    """What the user handed over: `name`, `content_type`, `size_bytes` and `sha256` of each."""
    interrupt: dict[str, Any] | None = None
    """The agent paused to ask: `prompt`, `choices` and the framework's own `value`."""
    interrupt_choice: Any = None
    channel_inputs: dict[str, Any] | None = None
    input_context: list[dict[str, Any]] = field(default_factory=list)
    appended_output: list[dict[str, Any]] = field(default_factory=list)
    inputs: dict[str, Any] | None = None
    """A pipeline's inputs. Its one turn has these and `output` in place of `user` and `reply`."""
    output: dict[str, Any] | None = None
    started_at: float = 0.0
    ended_at: float = 0.0

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "TurnEvent":
        turn = cls(**data)
        turn.model_calls = [ModelCall(**call) for call in data.get("model_calls", ())]
        turn.spans = [AgentSpan(**span) for span in data.get("spans", ())]
        return turn


@dataclass(kw_only=True)
class FaultEvent:
    """A failure and whose it is. `turn` is None outside the conversation."""

    kind: Literal["fault"] = "fault"
    owner: Owner
    message: str
    turn: int | None = None
    error_type: str = ""
    traceback: str = ""
    at: float = 0.0


Event = TurnEvent | ToolEvent | FaultEvent


def event_from_json(data: dict[str, Any]) -> Event:
    if data["kind"] == "turn":
        return TurnEvent.from_json(data)
    return ToolEvent(**data) if data["kind"] == "tool" else FaultEvent(**data)
