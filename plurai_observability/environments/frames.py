"""The protocol between the runner and the two children of an episode.

Both children first answer `load`, and report an exception as `raised`: see `process/frames.py`.

The Apps' process is sent `open`, any number of `step`, `changes`, a `score` for each Verifier, and
`close`. While it works it sends `running`, so that the runner knows what to blame for a hang.

The Harness's process is sent `load_harness` and then `run_harness`. It has no way to call the
runner, so it makes a request by answering with an `ask` field. The runner's next frame is the
`reply`. An answer without `ask` means that the Harness has returned.
"""

from typing import Any, Literal, NotRequired, TypedDict

from plurai_observability.process.frames import Done, Load, Record

# What the frames carry.


class ToolDescription(TypedDict):
    name: str
    """The name that the model calls."""
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""


class ActionDescription(ToolDescription):
    app: str
    action: str


class DeclaredTool(TypedDict):
    """A `@tool` method of a Harness."""

    method: str
    capability: str | None
    description: str
    parameters: dict[str, Any]


class HarnessTool(DeclaredTool):
    """A `@tool` method as it is offered in one episode."""

    name: str
    denied: str | None
    """Why the Environment takes it away, if it does."""


class ToolListing(TypedDict):
    """All that a Harness may call in an episode, and what has been taken away."""

    actions: list[ActionDescription]
    own_tools: list[HarnessTool]
    finish: ToolDescription
    unavailable: dict[str, str]
    """The reason for each capability and Harness tool that the model is told it cannot use."""
    removals: dict[str, str]
    """The reason for each capability that the Environment removes."""


class PackedHarness(TypedDict):
    """A Harness for an isolated Runtime, which must not import the file that it came from."""

    pickle: str
    """Base64."""
    imports: list[str]
    """The modules to import before unpickling."""
    folder: str | None
    """The folder that the Runtime must show: the Harness's own, or its program's."""
    root: str | None
    """The entry of `sys.path` from which the Harness's own folder is imported."""


# Between the runner and the Apps' process.


class StoredEpisodeFields(TypedDict):
    """What a run folder has of a finished episode."""

    steps: list[dict[str, Any]]
    changes: dict[str, Any]
    digest: str | None
    missing: dict[str, str]
    """Why a part of a Verifier's `trial` cannot be rebuilt, by the name of its attribute."""


class OpenEpisode(TypedDict):
    op: Literal["open"]
    task: str
    run_cache: str
    """The folder of `run_cache.py`."""
    hook_seconds: float
    """How long anything but an action may run. An action has its own `timeout_seconds`."""
    stored: StoredEpisodeFields | None
    """Set when the episode is only to be scored again."""


class EpisodeOpened(Done):
    actions: list[ActionDescription]
    observation: str
    terminated: bool


class TakeStep(TypedDict):
    op: Literal["step"]
    tool: str
    arguments: Any
    inject: list[Record]
    """The faults that strike this call. The runner has seen to their delays."""


class StepTaken(Done):
    """The fields of a `StepResult`."""

    observation: str
    reward: float | None
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class ReadChanges(TypedDict):
    op: Literal["changes"]
    with_start: bool


class ChangesRead(Done):
    changes: dict[str, Any]
    """For each App whose State changed, the fields that differ."""
    digest: str | None
    """Of the starting State, by which a later rescoring knows that it has rebuilt the same one."""
    start: NotRequired[dict[str, dict[str, Any]]]
    """Each App's State after `reset`."""


class RunVerifier(TypedDict):
    op: Literal["score"]
    name: str
    response: str
    stop_reason: str


class VerifierRan(Done):
    verdict: Record
    lacks_data: NotRequired[bool]
    """It is undecided because it needs something that a stored episode does not have."""


class CloseEpisode(TypedDict):
    op: Literal["close"]


TimeLimit = Literal["timeout_seconds", "--turn-timeout"]


class Running(TypedDict):
    """Of all the user's functions now running, this is the one whose time runs out first."""

    op: Literal["running"]
    what: str
    seconds: float
    limit: TimeLimit
    """The setting that `seconds` comes from."""


AppRequest = OpenEpisode | TakeStep | ReadChanges | RunVerifier | CloseEpisode


# Between the runner and the Harness's process.


class LoadHarness(TypedDict):
    """It has one of `packed`, `built_in` and `agent`."""

    op: Literal["load_harness"]
    packed: NotRequired[PackedHarness]
    built_in: NotRequired[str]
    agent: NotRequired[str]
    """The name of the Agent in the Benchmark's file whose Harness is wanted."""
    run_cache: NotRequired[str]
    """Beside `agent`: the folder of `run_cache.py`."""


class RunHarness(TypedDict):
    op: Literal["run_harness"]
    task: dict[str, Any]
    """The arguments of a `TaskView`."""
    agent: dict[str, Any]
    """The arguments of an `AgentView`."""
    tools: ToolListing


class HarnessReturned(Done):
    response: Any
    metadata: Any


class AskStep(TypedDict):
    ask: Literal["step"]
    tool: str
    arguments: Any


class AskModel(TypedDict):
    ask: Literal["model"]
    messages: Any
    tools: Any
    max_tokens: int | None


class AskRelay(TypedDict):
    """A request that a vendor's program made to its model, in the provider's own format."""

    ask: Literal["relay"]
    body: str
    headers: dict[str, str]


class ReportOwnCall(TypedDict):
    """The Harness has run one of its own tools."""

    ask: Literal["report"]
    tool: str
    arguments: Any
    result: str
    failed: bool
    seconds: float


HarnessRequest = AskStep | AskModel | AskRelay | ReportOwnCall
"""What our own views send. A Harness can send anything, so the runner checks each field."""


class ReplyFields(TypedDict, total=False):
    observation: str
    """For `step`."""
    message: dict[str, Any]
    """For `model`."""
    refused: str
    """For `model`, in place of `message`: why the provider refused the request."""
    response: dict[str, Any]
    """For `relay`: the provider's `status`, `content_type` and `body`. Absent after the end."""


class RunnerReply(ReplyFields):
    op: Literal["reply"]
    over: bool
    """The episode has ended."""


EpisodeRequest = Load | AppRequest | LoadHarness | RunHarness
"""All that `EpisodeChild` answers. A `reply` is read by the view that is waiting for it."""
