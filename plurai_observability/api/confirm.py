"""`plurai compare --confirm`: plays doubtful scenarios again, as a run of their own."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import count, islice

from plurai_observability.records.trials import DatasetItem, FinishedTrial, Status
from plurai_observability.runner.trials import TrialSpec
from plurai_observability.util.errors import UsageError

Decide = Callable[[Mapping[str, Sequence[Status]]], Mapping[str, int]]
"""Takes each scenario's confirming trials so far, and returns how many of each to play next."""


class ConfirmingTrials:
    """A `TrialSource` that plays whatever `decide` asks for, until it asks for nothing.

    A scenario is idle, or has one batch of trials in play. Only idle scenarios are given a batch,
    so `decide` has seen all of a scenario's results before more of it are played. A slot closes
    only when nothing is in play, because any result may call for more trials.
    """

    def __init__(
        self,
        items: Sequence[DatasetItem],
        baseline_trials: Mapping[str, Collection[int]],
        last_trial: int,
        decide: Decide,
    ) -> None:
        """`baseline_trials` has the numbers of each doubtful scenario's passes in the old run."""
        self._items = {i.scenario_id: i for i in items if i.scenario_id in baseline_trials}
        if missing := [name for name in baseline_trials if name not in self._items]:
            raise UsageError(
                f"The bench no longer has the scenario {missing[0]!r}, so it cannot be confirmed. "
                "Play a new run, and compare with that."
            )
        self._numbers = {
            name: _new_numbers(item, baseline_trials[name], last_trial)
            for name, item in self._items.items()
        }
        self._decide = decide
        self._statuses: dict[str, list[Status]] = {name: [] for name in self._items}
        self._in_play = dict.fromkeys(self._items, 0)
        self._wanted = decide(self._statuses)
        self._trial_ended = asyncio.Event()
        self._out_of_money = False

    async def next_trials(self) -> Sequence[TrialSpec] | None:
        while not self._out_of_money:
            for name, size in self._wanted.items():
                if not self._in_play[name]:
                    self._in_play[name] = size
                    numbers = islice(self._numbers[name], size)
                    return [TrialSpec(self._items[name], number) for number in numbers]
            if not any(self._in_play.values()):
                break
            self._trial_ended.clear()
            await self._trial_ended.wait()
        return None

    def trial_ended(self, spec: TrialSpec, trial: FinishedTrial | None) -> None:
        name = spec.item.scenario_id
        self._in_play[name] -= 1
        if trial is None:
            self._out_of_money = True
        else:
            self._statuses[name].append(trial.result.status)
            self._wanted = self._decide(self._statuses)
        self._trial_ended.set()


def _new_numbers(item: DatasetItem, baseline: Collection[int], last_trial: int) -> Iterator[int]:
    """Trial numbers that neither run used, and that choose the scripts which the old run passed.

    A pass of another script would say nothing about the drop.
    """
    user = item.input.get("user")
    scripts = len((isinstance(user, dict) and user.get("scripts")) or [None])
    passed = {number % scripts for number in baseline}
    return (number for number in count(last_trial + 1) if number % scripts in passed)
