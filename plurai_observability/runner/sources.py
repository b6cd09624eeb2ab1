"""Where the scheduler gets its trials from."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Protocol

from plurai_observability.records.trials import DatasetItem, FinishedTrial
from plurai_observability.runner.progress import RunObserver
from plurai_observability.runner.trials import TrialSpec


class TrialSource(Protocol):
    """It sees each result, so it can decide from results what is played next."""

    async def next_trials(self) -> Sequence[TrialSpec] | None:
        """The trials that a free slot plays side by side. None closes that slot.

        Several slots ask at once. A source that has yet to see a result may keep them waiting.
        """

    def trial_ended(self, spec: TrialSpec, trial: FinishedTrial | None) -> None:
        """Called once for each spec, with None if `--max-cost` or an outage turned it away."""


class PlannedTrials:
    """Each scenario's trials in turn, without those that an interrupted run has finished."""

    def __init__(
        self,
        items: Sequence[DatasetItem],
        trials: int,
        attempts_made: Mapping[tuple[str, int], int | None],
        observer: RunObserver,
    ) -> None:
        self._remaining = iter(items)
        if retried := {name for (name, _), made in attempts_made.items() if made}:
            # These go last, so that a failure which persists cannot stop the run before the rest.
            self._remaining = chain(
                (item for item in items if item.scenario_id not in retried),
                (item for item in items if item.scenario_id in retried),
            )
        self._trials = trials
        self._attempts_made = attempts_made
        self._observer = observer

    async def next_trials(self) -> Sequence[TrialSpec] | None:
        item = await self._observer.next_scenario(self._remaining)
        if item is None:
            return None
        return [
            TrialSpec(item, trial, attempts_made=made)
            for trial in range(1, self._trials + 1)
            if (made := self._attempts_made.get((item.scenario_id, trial), 0)) is not None
        ]

    def trial_ended(self, spec: TrialSpec, trial: FinishedTrial | None) -> None:
        """The plan does not depend on results."""
