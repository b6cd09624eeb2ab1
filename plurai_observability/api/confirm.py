"""`plurai compare --confirm`: plays doubtful scenarios again, as a run of their own."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import count, islice
from pathlib import Path

from plurai_observability.api.run import Run, RunOutcome
from plurai_observability.records.trials import DatasetItem, FinishedTrial, Status
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.progress import RunObserver
from plurai_observability.runner.trials import TrialSpec
from plurai_observability.settings.settings import Settings
from plurai_observability.store.reader import RunInfo, RunStore
from plurai_observability.util.errors import UsageError

Decide = Callable[[Mapping[str, Sequence[Status]]], Mapping[str, int]]
"""Takes each scenario's confirming trials so far, and returns how many of each to play next."""


def play_confirming_trials(
    old: RunStore,
    new: RunStore,
    doubtful: Collection[str],
    decide: Decide,
    observer: RunObserver,
    *,
    bench: Path | None = None,
    out: Path | None = None,
    max_cost: float | None = None,
) -> RunOutcome:
    """Plays the bench as it is now, with the options of `new`. It only reads the two runs."""
    path = bench or Path(new.info.harness)
    if not bench and not path.exists():
        raise UsageError(
            f"--confirm plays the bench of {new.folder}, and {path} is not there. "
            "Name the bench with --bench."
        )
    # A recorded answer would be old evidence, so every model is asked afresh.
    changed = {"path": path, "out": out, "kind": new.info.kind, "cache": "off"}
    limit = {} if max_cost is None else {"max_cost": max_cost}
    options = RunOptions.from_arguments(new.info.options | changed | limit)
    baseline: dict[str, list[int]] = {name: [] for name in doubtful}
    for row in old.rows():
        if row.status == "passed" and row.scenario_id in baseline:
            baseline[row.scenario_id].append(row.trial)
    last_trial = max(old.info.trials, new.info.trials)
    return Run(
        options,
        Settings(),
        observer,
        source=lambda player, _: ConfirmingTrials(player.items, baseline, last_trial, decide),
    ).execute()


def changed_parts(new: RunInfo, confirming: RunInfo) -> list[str]:
    """What the confirming trials found different from the run that they confirm."""
    before, now = (info.fingerprint | (info.models or {}) for info in (new, confirming))
    if new.models is None:
        now = confirming.fingerprint
    parts = [part for part in before | now if before.get(part) != now.get(part)]
    # Each run knows only the files that its own trials read.
    shared = sorted(new.files.keys() & confirming.files.keys())
    hashes = {name: (new.files[name], confirming.files[name]) for name in shared}
    return parts or [f"the file {name}" for name, (a, b) in hashes.items() if a and b and a != b]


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
        self._is_stopped = False

    async def next_trials(self) -> Sequence[TrialSpec] | None:
        while not self._is_stopped:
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
            self._is_stopped = True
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
