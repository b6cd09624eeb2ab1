"""What happens in a trial. Times are seconds since the epoch; values are clean JSON data.

A turn's tool events come first, in the order they started, then its turn event, then its faults.
Stored runs hold these records, so a new field needs a default and no field is ever renamed.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar

Message = dict[str, Any]
"""An OpenAI chat message: `role`, `content`, and `tool_calls`, `tool_call_id` or `name`."""

ToolStatus = Literal["ok", "error", "not_dispatchable", "denied", "interrupted"]
"""An interrupted call paused to ask the user, and runs again when the user has answered."""
Owner = Literal["agent", "harness", "simulator", "provider"]
FaultCause = Literal["disk_full", "missing_input"]
"""The causes that some code acts on, so that none has to search a fault's message."""

Record = TypeVar("Record")


def from_fields(kind: type[Record], data: dict[str, Any]) -> Record:
    """Builds a stored record, ignoring the fields that a later release has added."""
    try:
        return kind(**data)
    except TypeError:
        known = vars(kind)["__dataclass_fields__"]
        return kind(**{name: value for name, value in data.items() if name in known})


@dataclass(kw_only=True)
class ModelCall:
    """One call to a language model. A token count that nobody reported is None, never 0."""

    role: Literal["agent", "simulator", "judge", "tool"] = "agent"
    model: str | None = None
    provider: str | None = None
    input: list[Message] = field(default_factory=list)
    """Only the messages that no earlier call of the trial has. See `records/prompts.py`."""
    prompt: list[list[int]] | None = None
    """The whole prompt, as ranges of the trial's messages. None where it was not seen."""
    tools: list[str] | None = None
    """The names of the tools that the model was offered. None where that was not seen."""
    tool_definitions: list[dict[str, Any]] = field(default_factory=list)
    """`name`, `description` and `parameters` of each offered tool that is new or has changed."""
    output: Message = field(default_factory=dict)
    input_tokens: int | None = None
    """Includes `cached_tokens`."""
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cost: float | None = None
    """US dollars."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """The request's settings, such as `temperature`, under the provider's own names."""
    reasoning: str | None = None
    error: str | None = None
    """Why the call gave no answer."""
    error_owner: Owner | None = None
    """`provider`, or `agent` for a bad request and for a call that the agent itself cancelled."""
    agent: str | None = None
    """Which agent made the call, where there are several and the framework names them."""
    watched: bool = False
    """It was seen as an HTTP request, so its times are measured and not estimated."""
    replayed: bool = False
    """The answer came from the model cache. `cost` is then what it would have cost."""
    injected: bool = False
    """The scenario's `inject` gave this answer."""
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
    rejected: bool = False
    """The tool does not take these arguments, so no handler ran."""
    refusal: dict[str, Any] | None = None
    world_changes: dict[str, Any] = field(default_factory=dict)
    agent: str | None = None
    """Which agent made the call, where there are several and the framework names them."""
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
    said_before: list[str] | None = None
    """What the agent told the user in this turn before `reply`. None where that is unknown."""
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
    visible_tools: list[str] | None = None
    """Set while a service's model calls have not been seen: only these tools' calls then are."""
    started_at: float = 0.0
    ended_at: float = 0.0

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "TurnEvent":
        turn = from_fields(cls, data)
        turn.model_calls = [from_fields(ModelCall, call) for call in data.get("model_calls", ())]
        turn.spans = [from_fields(AgentSpan, span) for span in data.get("spans", ())]
        return turn


@dataclass(kw_only=True)
class FaultEvent:
    """A failure and whose it is. `turn` is None outside the conversation."""

    kind: Literal["fault"] = "fault"
    owner: Owner
    message: str
    turn: int | None = None
    error_type: str = ""
    error_bases: list[str] = field(default_factory=list)
    """The classes that the agent's exception derives from, so that a `raises` eval can name one."""
    traceback: str = ""
    cause: FaultCause | None = None
    at: float = 0.0


Event = TurnEvent | ToolEvent | FaultEvent


def events_from_json(rows: Iterable[dict[str, Any]]) -> list[Event]:
    """Leaves out the kinds of event that a later release has added."""
    return [read(data) for data in rows if (read := _READERS.get(data["kind"]))]


_READERS: dict[str, Callable[[dict[str, Any]], Event]] = {
    "turn": TurnEvent.from_json,
    "tool": partial(from_fields, ToolEvent),
    "fault": partial(from_fields, FaultEvent),
}
