"""A trial's identity and its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from plurai_observability.records.events import Event, ModelCall, from_fields
from plurai_observability.util.json import to_json

Status = Literal[
    "passed", "failed", "agent_raised", "timed_out", "not_valid", "provider_failed", "not_measured"
]
STATUSES: tuple[Status, ...] = get_args(Status)
AGENT_FAILURES: frozenset[Status] = frozenset({"failed", "agent_raised", "timed_out"})
RunKind = Literal["bench", "benchmark"]
OUT_OF_TURNS = "user_turn_limit"
"""The `stop_reason` of a trial whose model-played user was stopped by `max_turns`."""
SCORED: frozenset[Status] = AGENT_FAILURES | {"passed"}


def stable_id(*parts: object) -> str:
    """32 hex digits that depend on `parts` alone, so that a resend is the same data."""
    # Imported late: children need this module too, and each fork would copy OpenSSL's mappings.
    import hashlib

    return hashlib.sha256(to_json(parts).encode()).hexdigest()[:32]


@dataclass(kw_only=True)
class DatasetItem:
    """A scenario as a platform's dataset shows it. It is the same in every run until edited."""

    set_id: str
    scenario_id: str
    input: dict[str, Any] = field(default_factory=dict)
    expected: dict[str, Any] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    source: dict[str, str] | None = None
    """The `dataset` and `row` on a platform that the scenario was pulled from."""


@dataclass(kw_only=True)
class TrialStart:
    """What is known of a trial before its first event."""

    run_id: str
    set_id: str
    scenario_id: str
    trial: int = 1
    attempt: int = 1
    """2 for a redrive, and higher when `--resume` plays it again after an outage."""
    thread_id: str = ""
    """Derived from the fields above when left empty, as is `trace_id`."""
    trace_id: str = ""
    started_at: float
    tags: list[str] = field(default_factory=list)
    agent_version: str | None = None
    user_id: str | None = None
    """The application's own id of the person, in a conversation that was recorded live."""
    live: bool = False
    """A `Recorder` recorded it in an application. It belongs to no run and has no verdict."""
    variant_of: str | None = None
    """For a variant: the id of the bench's scenario that is played, with `extra_inject` added."""
    extra_inject: list[dict[str, Any]] = field(default_factory=list)
    fault_evals: list[dict[str, Any]] | None = None
    """For a variant that may miss its goal: these replace the evals that are not `always`."""

    # Delivery fills in the rest for each destination; the store does not keep them with the trial.
    item: DatasetItem | None = None
    experiment: dict[str, Any] | None = None
    """What the sink's `sync_dataset` returned for this trial's set."""
    state: dict[str, Any] | None = None
    """What the sink's last receipt for this trial asked to have back."""
    maybe_sent: bool = False
    """An earlier send may have reached the platform."""

    def __post_init__(self) -> None:
        if not self.trace_id:
            # A bench gives no thread, so its ids depend on the trial alone.
            thread = [self.thread_id] if self.thread_id else []
            self.trace_id = stable_id(
                self.run_id, self.scenario_id, self.trial, self.attempt, *thread
            )
        if not self.thread_id:
            # UUID-shaped, because some checkpointers accept nothing else.
            hexed = self.trace_id
            self.thread_id = f"{hexed[:8]}-{hexed[8:12]}-{hexed[12:16]}-{hexed[16:20]}-{hexed[20:]}"


@dataclass(kw_only=True)
class Verdict:
    """One eval's answer. `passed` and `score` are None when it could not be decided."""

    name: str
    passed: bool | None
    score: float | None
    comment: str = ""
    differences: list[dict[str, Any]] = field(default_factory=list)
    """Each place where a failed check found something else: `path`, `expected` and `actual`.

    Nothing is cut short. `expected` or `actual` is absent where that side has no value at all.
    """


@dataclass(kw_only=True)
class TrialResult:
    status: Status
    ended_at: float
    verdicts: list[Verdict] = field(default_factory=list)
    world_changes: dict[str, Any] = field(default_factory=dict)
    world_digest: str | None = None
    """Of the world that `world_changes` start from. None when the final world is unknown."""
    reason: str = ""
    """Why the trial did not pass: its deciding fault or check, in a line."""
    ended_early_cause: str | None = None
    resume_seed: list[dict[str, Any]] | None = None
    resume_state_dropped: dict[str, Any] | None = None
    support_calls: list[ModelCall] = field(default_factory=list)
    """Our own model calls (simulator, judge, tools), which never count as the agent's."""
    superseded: bool = False
    """A later one replaced this attempt: it is kept and traced, and counts in no score."""
    stop_reason: str | None = None
    """Why an episode ended, or `OUT_OF_TURNS`. A bench's trial has no receipt."""
    receipt: dict[str, Any] | None = None
    """The Harness, its Runtime, and the capabilities that were declared, granted and denied."""
    unstruck: list[str] = field(default_factory=list)
    """Each fault that the scenario injects, is not optional, and never struck."""
    default_turn_limit: bool = False
    """The limit that stopped the simulated user was the default one, which nobody chose."""
    known_tools: list[str] | None = None
    """The tools that the bench named. None where that was not stored."""
    tool_parameters: dict[str, dict[str, str]] = field(default_factory=dict)
    """The type of each parameter, for the tools that the run's evals name."""

    @property
    def scored(self) -> bool:
        return self.status in SCORED and not self.superseded

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "TrialResult":
        result = from_fields(cls, data)
        result.verdicts = [from_fields(Verdict, verdict) for verdict in data.get("verdicts", ())]
        result.support_calls = [
            from_fields(ModelCall, call) for call in data.get("support_calls", ())
        ]
        return result


@dataclass
class FinishedTrial:
    """All that is known of one attempt."""

    start: TrialStart
    events: Sequence[Event]
    result: TrialResult
