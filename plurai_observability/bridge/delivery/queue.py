"""What the delivery worker needs of a queue and of a sink, and the size of its batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from plurai_observability.bridge.errors import SendError
from plurai_observability.bridge.protocol import ObservabilitySink, PendingTrial, Receipt, sink_name
from plurai_observability.records.metrics import rollup
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import FinishedTrial, stable_id
from plurai_observability.settings.variables import Variables

BATCH_BYTES = 8_000_000
_BATCH_TRIALS = (50, 50, 12, 3, 1)
SHORTEST_DELAY = 0.05
"""The least that an accepted trial waits, so that a sink which names no delay is not spun."""

Upload = Callable[[Sequence[PendingTrial], float], Sequence[Receipt]]
"""Tries once to send trials within so many seconds, and returns a receipt for each, in order."""


class TrialQueue(Protocol):
    """Keeps finished trials on disk until a receipt says that they are delivered or rejected."""

    def seconds_until_due(self) -> float | None:
        """How long until a trial may be taken. None when no trial is pending."""

    def take(self) -> list[PendingTrial]:
        """The next batch. It is marked as maybe sent first, so a kill at any moment is safe."""

    def settle(self, receipts: Sequence[Receipt]) -> None:
        """Records a receipt for each trial of the last batch, in the same order."""


class Uploader(ABC):
    """A sink that takes whole trials, so that they need not be replayed into it."""

    @abstractmethod
    def upload(self, trials: Sequence[PendingTrial], timeout: float) -> list[Receipt]:
        """An `Upload`."""


def batch_size(failures: int = 0) -> int:
    """The most trials in a batch with one that has failed so often.

    A trial that makes the server fail every time ends up alone, and holds back no other.
    """
    return _BATCH_TRIALS[min(failures, len(_BATCH_TRIALS) - 1)]


def safe_reason(error: SendError) -> str:
    """For the error of a sink that does not redact its own."""
    return Redactor(Variables().secrets()).text(str(error))[:500]


def destination_of(sink: object, attribute: str = "destination") -> str:
    return stable_id(sink_name(sink), str(getattr(sink, attribute, "")))


def replay(sink: ObservabilitySink[Any], trial: FinishedTrial | PendingTrial) -> None:
    """Hands a finished trial to a sink, event by event."""
    context = sink.prepare_run(trial.start)
    for event in trial.events:
        sink.record(context, event)
    if isinstance(trial, PendingTrial):
        sink.finish_run(context, trial.result, trial.metrics)
    else:
        sink.finish_run(context, trial.result, rollup(trial.events, trial.result))


def upload_of(sink: ObservabilitySink[Any]) -> Upload:
    return sink.upload if isinstance(sink, Uploader) else partial(_upload_by_replay, sink)


def _upload_by_replay(
    sink: ObservabilitySink[Any], trials: Sequence[PendingTrial], timeout: float
) -> list[Receipt]:
    """The `Upload` of a sink that has only the protocol's six methods."""
    errors: list[BaseException] = []
    answers: dict[str, Receipt] = {}
    for trial in trials:
        try:
            replay(sink, trial)
        except BaseException as error:
            errors.append(error)
    try:
        answers = {receipt.trace_id: receipt for receipt in sink.flush(timeout)}
    except BaseException as error:
        errors.append(error)
    failure = SendError("the sink gave no receipt for a trial")
    if errors:
        failure = SendError.from_exception(errors[0])
    return [
        answers.get(trial.start.trace_id)
        or Receipt(
            trace_id=trial.start.trace_id,
            outcome="stopped" if failure.stops_delivery else "retry",
            reason=safe_reason(failure),
            delay=failure.retry_after,
            state=trial.start.state,
        )
        for trial in trials
    ]
