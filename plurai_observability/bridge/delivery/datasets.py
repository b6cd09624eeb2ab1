"""Makes a run out of the results that a program collected itself."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from plurai_observability.bridge.protocol import PendingTrial, RunView
from plurai_observability.records.trials import DatasetItem, FinishedTrial, TrialStart


def numbered(trials: Sequence[FinishedTrial]) -> list[FinishedTrial]:
    """The counted trials, each with an item and with a number that is unique in its scenario.

    Results from several orchestrators may all be trial 1.
    """
    taken: dict[tuple[str, str], set[int]] = defaultdict(set)
    counted = []
    for trial in {trial.start.trace_id: trial for trial in trials}.values():
        if trial.result.superseded:
            continue
        start = trial.start
        numbers = taken[start.set_id, start.scenario_id]
        number = max(numbers) + 1 if start.trial in numbers else start.trial
        numbers.add(number)
        counted.append(replace(trial, start=replace(start, trial=number, item=_item(start))))
    return counted


def view_of(trials: Sequence[FinishedTrial | PendingTrial]) -> RunView:
    """The trials as one run, which takes its id from the earliest of them."""
    starts = [trial.start for trial in trials]
    first = min(starts, key=lambda start: start.started_at)
    return RunView(
        run_id=first.run_id,
        started_at=first.started_at,
        items=list({(start.set_id, start.scenario_id): _item(start) for start in starts}.values()),
        trials=max(start.trial for start in starts),
        agent_version=first.agent_version,
        outcomes=[
            (trial.start.set_id, trial.start.scenario_id, trial.result.status)
            for trial in trials
            if not trial.result.superseded
        ],
    )


def _item(start: TrialStart) -> DatasetItem:
    return start.item or DatasetItem(set_id=start.set_id, scenario_id=start.scenario_id)
