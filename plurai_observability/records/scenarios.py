"""What the runner needs to play a scenario, and what it hands back to be scored.

Evals and the user's brief are not here: they stay with the backend.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from plurai_observability.records.events import Event, FaultEvent, Message, ModelCall
from plurai_observability.records.trials import DatasetItem, TrialResult, Verdict

Rows = dict[str, dict[str, Any]]
"""Entity id to its fields."""
Changes = dict[str, dict[str, Any] | None]
"""Entity id to some or all of its fields; None deletes it."""
Shape = Literal["dialog", "pipeline"]
CacheMode = Literal["record", "replay", "auto", "off"]
"""`auto` replays what has been recorded, and records the rest."""


@dataclass(kw_only=True)
class Injection:
    """A fault that a scenario asks for, in one tool or in the agent's model."""

    tool: str = ""
    """Empty for a fault in the model."""
    model: int | Literal["timeout"] | None = None
    """The HTTP status with which the agent's model answers, or that it never answers."""
    args: dict[str, Any] = field(default_factory=dict)
    """Only calls that have these arguments are counted and struck. It may hold matchers."""
    call: int | None = None
    """Counted from 1 over the trial. None is every call."""
    optional: bool = False
    """The trial counts even if this fault never strikes."""
    error: str | None = None
    raises: str | None = None
    """The `module:Class` of the exception to raise, with `error` as its message."""
    delay: float | None = None
    replaces_result: bool = False
    """Tells `result: null` from no result."""
    result: Any = None
    when: Literal["before", "after"] = "before"


@dataclass(kw_only=True)
class UserFile:
    name: str
    content_type: str
    data: str
    """Base64."""


@dataclass(kw_only=True)
class UserTurn:
    text: str = ""
    files: list[UserFile] = field(default_factory=list)
    interrupt_choice: Any = None
    channel_inputs: dict[str, Any] | None = None


@dataclass(kw_only=True)
class ScenarioSetup:
    """A scenario's starting point."""

    item: DatasetItem
    agent_context: dict[str, Any] = field(default_factory=dict)
    world: Changes = field(default_factory=dict)
    """Applied over the set's shared world."""
    has_shared_world: bool = False
    inject: list[Injection] = field(default_factory=list)
    mock_answers: list[dict[str, Any]] = field(default_factory=list)
    now: str | None = None
    """ISO 8601, with an offset."""
    resume_seed: list[Message] | None = None
    inputs: dict[str, Any] | None = None
    """Set for a pipeline scenario only."""
    expects_exception: bool = False
    """An eval expects the agent to raise, so a conversation that ends in that way is scored."""


@dataclass(kw_only=True)
class ModelUse:
    """What a run will ask of the backend's models, so that it can be refused at the start."""

    cache: CacheMode = "off"
    priced: bool = False
    """The run has a limit on its cost."""
    tools: list[str] = field(default_factory=list)
    """Those that a model plays."""
    scoring_only: bool = False


@dataclass(kw_only=True)
class Selection:
    """Which scenarios to play. An empty field narrows nothing."""

    set_id: str | None = None
    scenario_ids: list[str] = field(default_factory=list)
    ids_may_be_gone: bool = False
    """The ids come from an earlier run, so one that the bench lacks is no typing mistake."""
    tags: list[str] = field(default_factory=list)
    eval_set_id: str | None = None
    models: ModelUse = field(default_factory=ModelUse)


@dataclass(kw_only=True)
class Catalog:
    """The scenarios that a selection matches, in file order."""

    items: Sequence[DatasetItem]
    fingerprint: str
    """Changes when a selected scenario, its world or its evals do."""
    resumed: list[str] = field(default_factory=list)
    """The ids of those with a `resume_seed`."""
    pipelines: list[str] = field(default_factory=list)
    """The ids of those with `inputs`."""
    tools: dict[str, str] = field(default_factory=dict)
    """Each tool that an eval or an `inject` names, with a scenario that does."""
    answered: list[str] = field(default_factory=list)
    """The tools that some scenario has `mock_answers` for."""
    unread_files: list[str] = field(default_factory=list)
    """Those under `scenarios/` that are no set, and that no set names."""


@dataclass(kw_only=True)
class TrialKey:
    set_id: str
    scenario_id: str
    trial: int = 1
    eval_set_id: str | None = None
    cache: CacheMode = "off"


@dataclass(kw_only=True)
class Exchange:
    """A turn as the user saw it: no tool calls, no world."""

    index: int
    user: str
    reply: str
    interrupt: dict[str, Any] | None = None
    files: list[str] = field(default_factory=list)
    """The names of those that the user handed over."""
    choice: Any = None
    """The user's answer to the interrupt before."""


@dataclass(kw_only=True)
class UserMove:
    """What the user does next: takes a turn, or ends the conversation when `turn` is None."""

    turn: UserTurn | None = None
    then: list[str] = field(default_factory=list)
    """The next lines of a script, which follow whatever the agent says."""
    cut_short: bool = False
    """`max_turns` ended a script before its end."""
    out_of_turns: bool = False
    """`max_turns` stopped a model-played user, who had not said that they were done."""
    default_turn_limit: bool = False
    """The limit that stopped them was the default one."""
    fault: FaultEvent | None = None
    """The user could not be played."""
    model_calls: list[ModelCall] = field(default_factory=list)


@dataclass(kw_only=True)
class ToolRequest:
    """A call for a model to answer, with as much of the world as it is shown."""

    tool: str
    args: dict[str, Any]
    descriptor: dict[str, Any]
    rows: Rows
    rows_left_out: int = 0
    repeat: int = 1
    """Counts identical requests within a trial, which the cache keeps apart."""


@dataclass(kw_only=True)
class ToolPlay:
    """A model's answer to a call: a result or the tool's own error, unless there is a `fault`."""

    result: Any = None
    error: str | None = None
    writes: Changes = field(default_factory=dict)
    fault: FaultEvent | None = None
    model_calls: list[ModelCall] = field(default_factory=list)


@dataclass(kw_only=True)
class KnownTool:
    """What a bench says of one of its tools."""

    parameters: dict[str, str] | None = None
    """The name of each parameter's type, such as `str`. None where it may take others too."""
    writes: bool = False
    """Its descriptor has `writes_to`."""


KnownTools = dict[str, KnownTool]


@dataclass(kw_only=True)
class Played:
    """A conversation that ran to its end, or to an exception that an eval expects."""

    events: list[Event]
    written: Changes | None
    """The whole final row of each entity that was written; None when the world is unknown."""
    earlier: TrialResult | None = None
    """Set, in place of `written`, for a stored trial. Its values may have been redacted."""
    tools: KnownTools | None = None
    """Those that the bench names. None where that is not known, so that any name may be right."""
    unstruck: list[str] = field(default_factory=list)
    """Describes each injected fault that is not optional and never struck."""
    default_turn_limit: bool = False
    """The simulated user was stopped by the default limit on turns, which nobody chose."""
    fault_evals: list[dict[str, Any]] | None = None
    """As in `TrialStart`."""


@dataclass(kw_only=True)
class Scoring:
    verdicts: list[Verdict]
    world_digest: str | None = None
    world_changes: dict[str, Any] = field(default_factory=dict)
    faults: list[FaultEvent] = field(default_factory=list)
    """Failures found while scoring, none of them the agent's."""
    model_calls: list[ModelCall] = field(default_factory=list)
    exception_expected: bool = False
    """The agent raised, and a `raises` eval names that exception."""
