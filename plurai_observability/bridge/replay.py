"""Hands a finished trial to a sink."""

from dataclasses import dataclass
from typing import Any

from plurai_observability.bridge.protocol import ObservabilitySink
from plurai_observability.records.metrics import rollup
from plurai_observability.records.trials import FinishedTrial, TrialStart


@dataclass(kw_only=True)
class StoredStart(TrialStart):
    """Starts a trial from a run folder. Its values are clean, and a sink need not keep it."""

    salt: str = ""
    """Set when another destination of the same platform may already hold the trial's own ids."""
    interrupted: bool = False
    """The last flush gave no receipt, so it may have sent more than `state` says."""


def replay(sink: ObservabilitySink[Any], trial: FinishedTrial) -> None:
    context = sink.prepare_run(trial.start)
    for event in trial.events:
        sink.record(context, event)
    sink.finish_run(context, trial.result, rollup(trial.events, trial.result))
