"""What a sink is: six methods, and the records that they exchange."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self, TypeVar, runtime_checkable

from plurai_observability.records.events import Event
from plurai_observability.records.metrics import RollupMetric
from plurai_observability.records.trials import (
    DatasetItem,
    FinishedTrial,
    Status,
    TrialResult,
    TrialStart,
)

Context = TypeVar("Context")
Outcome = Literal["delivered", "accepted", "retry", "rejected", "stopped"]
ID_SCHEME = 2
"""How trials map to ids and names on a platform. The first release's way is 1."""


@dataclass(kw_only=True)
class Receipt:
    """What became of one trial in a flush.

    - `delivered`: the platform has all of it.
    - `accepted`: under way. Hand it in again after `delay`, with `state`.
    - `retry`: the platform failed. Send it nothing for at least `delay`.
    - `rejected`: the platform refuses this trial.
    - `stopped`: nothing can be sent until a setting changes.
    """

    trace_id: str
    """The `trace_id` of the trial's `TrialStart`."""
    outcome: Outcome
    url: str | None = None
    reason: str = ""
    delay: float = 0.0
    state: dict[str, Any] | None = None
    """JSON data that comes back as `TrialStart.state`."""
    maybe_sent: bool = True
    """False only when no part of the trial can have reached the platform, now or earlier."""
    note: str = ""
    """Something the user should know. Equal notes are shown once."""


@dataclass(kw_only=True, eq=False)
class PendingTrial:
    """A finished trial on its way to one destination. Its values are JSON data."""

    start: TrialStart
    events: Sequence[Event]
    result: TrialResult
    metrics: Sequence[RollupMetric]
    salt: str = ""
    """Set when another destination of the same platform may already hold the trial's own ids."""
    id_scheme: int = ID_SCHEME
    """A destination keeps the scheme that it began with, so that nothing arrives twice."""
    interrupted: bool = False
    """The last upload gave no receipt, so it may have sent more than `start.state` says."""
    record_content: bool = True
    """False if it was recorded with RECORD_CONTENT off, which holds whoever sends it later."""

    def receipt(self, outcome: Outcome, reason: str | None, delay: float = 0.0) -> Receipt:
        """A receipt that says nothing more of this trial was sent."""
        return Receipt(
            trace_id=self.start.trace_id,
            outcome=outcome,
            reason=reason or "",
            delay=delay,
            # With no state, the next try assumes that anything may have been sent.
            state=None if self.interrupted else self.start.state,
            maybe_sent=self.start.maybe_sent,
        )


@dataclass(kw_only=True)
class RunView:
    """A run, as much as a dataset and an experiment need of it."""

    run_id: str
    started_at: float
    items: Sequence[DatasetItem]
    """The scenarios that were selected, which may be only some of their sets'."""
    trials: int = 1
    """The number of trials of each scenario."""
    agent_version: str | None = None
    experiments: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """What the last `DatasetSync` held."""
    final: bool = False
    """No trial of the run is left to send."""
    outcomes: Sequence[tuple[str, str, Status]] = ()
    """When `final`: the set id, scenario id and status of each trial that counts."""
    id_scheme: int = ID_SCHEME
    """The same as that of the run's `PendingTrial`s."""


@dataclass(kw_only=True)
class DatasetSync:
    """The outcome of `sync_dataset`. It succeeded when `problem` is None."""

    experiments: dict[str, dict[str, Any]] = field(default_factory=dict)
    """JSON data for each set id. It comes back in `TrialStart.experiment` and `RunView`."""
    urls: dict[str, str] = field(default_factory=dict)
    """The page of each set's experiment."""
    problem: str | None = None
    delay: float = 0.0
    """How long the platform asked to be left alone."""
    stopped: bool = False
    """Trying again is pointless until a setting changes."""


class HoldsTrial(Protocol):
    """A program's result of one trial, such as a `ThreadResult`."""

    @property
    def trial(self) -> FinishedTrial: ...


@runtime_checkable
class ObservabilitySink(Protocol[Context]):
    """Records trials on one platform. The first three methods make no request."""

    def prepare_run(self, trial: TrialStart) -> Context:
        """Begins a trial. Several may be open at once."""

    def record(self, context: Context, event: Event) -> None:
        """Ignores the kinds of event that it does not know."""

    def finish_run(
        self, context: Context, result: TrialResult, metrics: Sequence[RollupMetric]
    ) -> None:
        """Ends a trial, which the next `flush` sends."""

    def flush(self, timeout: float) -> Sequence[Receipt]:
        """Sends the finished trials, and returns a receipt for each within `timeout` seconds."""

    def sync_dataset(self, run: RunView | Sequence[HoldsTrial], timeout: float) -> DatasetSync:
        """Makes each scenario set a dataset with an experiment. Repeating it changes nothing.

        Delivery passes a `RunView`, before the first flush and after the last. A program may
        pass its results instead, and those trials then join the experiment.
        """

    def close(self, timeout: float = 30.0) -> None:
        """Tries once more to send what only this sink holds, and releases its connections."""


@runtime_checkable
class Checkable(Protocol):
    """A sink that `plurai doctor` can test."""

    def check(self, timeout: float) -> str | None:
        """What is wrong, or None when the endpoint accepts the credentials."""


@runtime_checkable
class TraceReader(Protocol):
    """A sink that `plurai scenarios from-traces --trace-id` can read through."""

    def read_trace(self, trace_id: str, timeout: float) -> list[dict[str, Any]]:
        """The platform's own record of each span. Empty when it has no such trace."""


class NoOpSink:
    """The sink in use when none is enabled. Every method does nothing."""

    name = "none"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def prepare_run(self, trial: TrialStart) -> None:
        return None

    def record(self, context: None, event: Event) -> None:
        return None

    def finish_run(
        self, context: None, result: TrialResult, metrics: Sequence[RollupMetric] = ()
    ) -> None:
        return None

    def flush(self, timeout: float = 30.0) -> Sequence[Receipt]:
        return []

    def sync_dataset(
        self, run: RunView | Sequence[HoldsTrial], timeout: float = 60.0
    ) -> DatasetSync:
        return DatasetSync()

    def close(self, timeout: float = 30.0) -> None:
        return None


def sink_name(sink: object) -> str:
    return str(getattr(sink, "name", None) or type(sink).__name__)
