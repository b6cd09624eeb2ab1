"""A `TrialSource` that plays rounds of trials, each chosen from the results of those before."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from plurai_observability.records.trials import FinishedTrial, Status
from plurai_observability.runner.progress import RunObserver
from plurai_observability.runner.trials import TrialSpec
from plurai_observability.store.reader import RunStore


@dataclass
class Round:
    title: str
    """What is played, such as "12 variants with 1 fault"."""
    trials: list[tuple[TrialSpec, Callable[[FinishedTrial], None]]]
    """Each with the function that takes its result."""


class Rounds:
    """One round is in play at a time, and the next is asked for when all of its trials have ended.

    A trial that the store already holds is read from there. So a resumed run derives the same
    rounds, and plays only the rest. Once a trial is turned away, no further round begins.
    """

    def __init__(self, rounds: Iterator[Round], store: RunStore, observer: RunObserver) -> None:
        self._rounds = rounds
        self._store = store
        self._observer = observer
        self._stored = {(row.scenario_id, row.trial): row for row in store.rows()}
        self._replaced = store.replaced_attempts()
        self._waiting: deque[TrialSpec] = deque()
        self._takers: dict[int, Callable[[FinishedTrial], None]] = {}
        """For each trial that waits or is in play, by the identity of its spec."""
        self._trial_ended = asyncio.Event()
        self._is_stopped = False

    async def next_trials(self) -> Sequence[TrialSpec] | None:
        while not self._waiting:
            if self._takers:
                self._trial_ended.clear()
                await self._trial_ended.wait()
            elif self._is_stopped or (following := next(self._rounds, None)) is None:
                return None
            else:
                self._begin(following)
        return [self._waiting.popleft()]

    def trial_ended(self, spec: TrialSpec, trial: FinishedTrial | None) -> None:
        take = self._takers.pop(id(spec))
        if trial is None:
            self._is_stopped = True
        else:
            take(trial)
        self._trial_ended.set()

    def _begin(self, round_: Round) -> None:
        for spec, take in round_.trials:
            key = spec.recorded_item().scenario_id, spec.trial
            row = self._stored.get(key)
            if row and _is_final(row.status):
                take(self._store.trial(row.id))
                continue
            attempts = len(self._replaced.get(key, ())) + (row is not None)
            self._waiting.append(spec := replace(spec, attempts_made=attempts))
            self._takers[id(spec)] = take
        if planned := len(round_.trials):
            self._observer.round_started(round_.title, planned, planned - len(self._waiting))


def _is_final(status: Status) -> bool:
    return status != "provider_failed"
