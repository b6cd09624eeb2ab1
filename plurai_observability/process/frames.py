"""The protocol between the runner and its processes: every frame, and the order they come in.

A frame is one JSON object on one line, named by its `op`. The types are `TypedDict`s, so they cost
nothing at run time.

The runner sends a child `load`, and then for each trial `start`, any number of `turn`, and
`finish`. The child answers each request with `done` or `raised`. Before it answers, it may send
notices, so that a crash loses nothing that has happened. It may also send a `play_tool`, which the
runner answers with `tool_played`.

A Benchmark's children answer other requests after `load`; `environments/frames.py` has those.
"""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

Frame = Mapping[str, Any]
"""Any frame, for code that carries frames without reading more than their `op`."""
Record = Any
"""A dataclass of `records/` when it is sent, and the dict of its fields when it is received."""


# Requests from the runner to a child.


class Load(TypedDict):
    op: Literal["load"]
    program: str
    """What answers this frame and all later ones, as `module:Class`."""
    config: NotRequired[Record]
    inspect: NotRequired[bool]
    """Asks for a description of the file, which only a run's first child gives."""
    data_files: NotRequired[list[str]]
    """The worlds, tables and other files outside the bench that its scenarios name."""
    integrations: NotRequired[dict[str, str]]
    """Those that other packages have registered. Looking them up is too slow for each child."""


class RecordedCall(TypedDict):
    """One answer of a provider's, as `--cache` keeps it. A withheld one has no body."""

    key: str
    ignored: list[str]
    """The texts of the request that were left out of `key`."""
    status: int
    content_type: str
    text: NotRequired[str]
    base64: NotRequired[str]


class CacheStart(TypedDict):
    mode: str
    calls: list[RecordedCall]


class Start(TypedDict):
    op: Literal["start"]
    thread_id: str
    scenario_id: str
    trial: int
    agent_context: dict[str, Any]
    shared_world: str | None
    """The file that holds the rows which the scenario's set shares."""
    world: dict[str, dict[str, Any] | None]
    inject: list[Record]
    mock_answers: list[dict[str, Any]]
    now: str | None
    resume_seed: list[dict[str, Any]] | None
    mock_service_url: str | None
    cache: NotRequired[CacheStart | None]


class Turn(TypedDict):
    op: Literal["turn"]
    index: int
    user: Record | None
    inputs: dict[str, Any] | None
    then: NotRequired[list["Turn"]]
    """Later turns, which the child plays unasked until something fails."""


class Finish(TypedDict):
    op: Literal["finish"]


Request = Load | Start | Turn | Finish


# A child's answers.


class Done(TypedDict, total=False):
    """What every successful answer has. The child's loop fills these in."""

    op: Literal["done"]
    goes_on: bool
    """The child has begun the next turn of a `then` list."""


class PreloadPlan(TypedDict):
    modules: list[str]
    schemas: list[str]
    """The Pydantic models to build, which their library would build at first use."""
    contexts: list[tuple[str | None, str | None]]
    """The `cafile` and `capath` of each TLS context that a child will ask for."""
    origins: dict[str, str]
    """The file that each module came from, by which a replaced module is noticed."""
    changed: dict[str, str | None]
    """The environment variables that the import set or removed."""


class Loaded(Done):
    pid: int
    found: NotRequired[dict[str, Any]]
    """The description that `inspect` asked for."""
    preload: NotRequired[PreloadPlan | None]


class Started(Done):
    resume_state_dropped: dict[str, Any] | None


class TurnPlayed(Done):
    turn: dict[str, Any]
    """The fields of the `TurnEvent` that only the child knows."""
    watched: list[int | None]
    """For each of the turn's model calls, the number of its `model_started`, if it had one."""
    tool_calls: list[Record | tuple[int, str]]
    """A call that a notice has already described is given as its number and its call id."""


class Finished(Done):
    written: dict[str, dict[str, Any] | None] | None
    """The whole final row of each entity that was written. None when the world is unknown."""
    unstruck: list[str]
    """Describes each injected fault that is not optional and never struck."""
    reusable: bool
    """False while work of this trial's is still running, which must not reach another."""


class Raised(TypedDict):
    op: Literal["raised"]
    fault: Record
    counted: bool
    """A `fault` notice has already carried this fault."""
    step_limit: bool
    """The agent's framework stopped it for taking too many steps."""


# What a child sends while it works on a request.


class ToolStarted(TypedDict):
    op: Literal["tool_started"]
    number: int
    event: Record
    delay: float
    """The seconds that the scenario injects before the handler runs."""


class ToolEnded(TypedDict):
    op: Literal["tool_ended"]
    number: int
    fields: dict[str, Any]


class ModelStarted(TypedDict):
    op: Literal["model_started"]
    number: int
    call: Record
    messages: list[dict[str, Any]]
    """Those that no earlier notice of this trial had. They continue its list of messages."""
    prompt: list[int]
    """Positions in that list."""
    tools: list[dict[str, Any]] | None
    """None when they are the same as for the call before."""


class ModelEnded(TypedDict):
    op: Literal["model_ended"]
    number: int
    call: Record


class CacheUsed(TypedDict):
    """A model call has had its answer. Under `replay`, only the key is sent."""

    op: Literal["cache_used"]
    key: str
    call: NotRequired[RecordedCall]
    request: NotRequired[dict[str, Any]]
    is_new: NotRequired[bool]
    said: NotRequired[list[Any]]
    """The answer as it reads once assembled, to be checked for secrets."""
    variables: NotRequired[list[str]]
    """The names of the environment variables that hold the provider's credentials."""


class CacheMissed(TypedDict):
    op: Literal["cache_missed"]
    key: str
    request: dict[str, Any]


class WindingUp(TypedDict):
    """The child waits this long at most, for work that a turn left or for a service to start."""

    op: Literal["winding_up"]
    seconds: float


class ToolsHidden(TypedDict):
    """The agent may have called tools unseen in this turn. See `TurnEvent.visible_tools`."""

    op: Literal["tools_hidden"]
    visible: list[str]


class FaultSeen(TypedDict):
    op: Literal["fault"]
    fault: Record


class SecretsSeen(TypedDict):
    op: Literal["secrets"]
    values: list[str]


class LoadedLater(TypedDict):
    """The first child's first trial has loaded more than its import did."""

    op: Literal["loaded_later"]
    preload: PreloadPlan


class FilesUsed(TypedDict):
    op: Literal["files"]
    read: dict[str, list[int]]
    """The time of the last change, in nanoseconds, and the size of each file that was opened."""
    written: list[str]
    variables: list[list[str]]
    """The name and value of each environment variable that was set."""
    starts_processes: NotRequired[bool]


Notice = (
    ToolStarted
    | ToolEnded
    | ModelStarted
    | ModelEnded
    | CacheUsed
    | LoadedLater
    | CacheMissed
    | WindingUp
    | ToolsHidden
    | FaultSeen
    | SecretsSeen
)


class PlayTool(TypedDict):
    op: Literal["play_tool"]
    request: Record


class ToolPlayed(TypedDict):
    op: Literal["tool_played"]
    play: Record


# Between the runner and the fork server. `number` is the runner's name for a child.


class Fork(TypedDict):
    """It comes with two descriptors: the child's channel and its log."""

    op: Literal["fork"]
    number: int


class SendSignal(TypedDict):
    op: Literal["signal"]
    number: int
    signal: int


class LoadWorld(TypedDict):
    op: Literal["load_world"]
    path: str


class Preload(TypedDict):
    """It comes with the descriptor of a file that holds the `PreloadPlan`."""

    op: Literal["preload"]


class Quit(TypedDict):
    op: Literal["quit"]


ForkServerRequest = Fork | SendSignal | LoadWorld | Preload | Quit


class Exited(TypedDict):
    op: Literal["exited"]
    number: int
    code: int


class ForkFailed(TypedDict):
    op: Literal["fork_failed"]
    number: int
    reason: str


class Preloaded(TypedDict):
    op: Literal["preloaded"]
    refusal: str | None
    """Why this fork server may fork no more children, if that is so."""


ForkServerNotice = Exited | ForkFailed | Preloaded
