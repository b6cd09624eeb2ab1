"""A sink that keeps what it is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from plurai_observability.bridge.delivery.datasets import view_of
from plurai_observability.bridge.protocol import DatasetSync, HoldsTrial, Receipt, RunView
from plurai_observability.records.events import Event
from plurai_observability.records.metrics import RollupMetric
from plurai_observability.records.trials import DatasetItem, TrialResult, TrialStart


@dataclass
class RecordedTrial:
    start: TrialStart
    events: list[Event] = field(default_factory=list)
    result: TrialResult | None = None
    metrics: list[RollupMetric] = field(default_factory=list)


class MemorySink:
    """Keeps trials as they were handed in, for a test to look at."""

    name = "memory"

    def __init__(self) -> None:
        self.datasets: dict[str, dict[str, DatasetItem]] = {}
        """By set id, then by scenario id."""
        self.closed = False
        self._finished: list[RecordedTrial] = []
        self._flushed: dict[str, RecordedTrial] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def trials(self) -> list[RecordedTrial]:
        """The trials that were flushed, each once."""
        return list(self._flushed.values())

    def prepare_run(self, trial: TrialStart) -> RecordedTrial:
        return RecordedTrial(trial)

    def record(self, context: RecordedTrial, event: Event) -> None:
        context.events.append(event)

    def finish_run(
        self, context: RecordedTrial, result: TrialResult, metrics: Sequence[RollupMetric] = ()
    ) -> None:
        context.result, context.metrics = result, list(metrics)
        self._finished.append(context)

    def flush(self, timeout: float = 30.0) -> list[Receipt]:
        finished, self._finished = self._finished, []
        self._flushed.update((trial.start.trace_id, trial) for trial in finished)
        return [Receipt(trace_id=trial.start.trace_id, outcome="delivered") for trial in finished]

    def sync_dataset(
        self, run: RunView | Sequence[HoldsTrial], timeout: float = 60.0
    ) -> DatasetSync:
        if not run:
            return DatasetSync()
        view = run if isinstance(run, RunView) else view_of([result.trial for result in run])
        for item in view.items:
            self.datasets.setdefault(item.set_id, {})[item.scenario_id] = item
        return DatasetSync(experiments={item.set_id: {"run": view.run_id} for item in view.items})

    def close(self, timeout: float = 30.0) -> None:
        self.flush(timeout)
        self.closed = True
