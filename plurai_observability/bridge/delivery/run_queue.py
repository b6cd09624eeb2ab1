"""A run folder as a queue of trials for one destination."""

import heapq
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from plurai_observability.bridge.deadlines import seconds_until
from plurai_observability.bridge.delivery.queue import BATCH_BYTES, SHORTEST_DELAY, batch_size
from plurai_observability.bridge.protocol import ID_SCHEME, PendingTrial, Receipt
from plurai_observability.records.metrics import rollup
from plurai_observability.store.ledger import SENDING, Entry, Ledger
from plurai_observability.store.reader import RunStore


@dataclass(order=True)
class _Waiting:
    due: float
    trial_id: int
    failures: int = field(default=0, compare=False)


class RunQueue:
    """A `TrialQueue` for the one thread that holds the run's delivery lock."""

    def __init__(self, store: RunStore, ledger: Ledger) -> None:
        self._store = store
        self._ledger = ledger
        self._salt = ledger.choose_salt()
        self.id_scheme = ledger.choose_id_scheme(ID_SCHEME)
        self.experiments: Mapping[str, dict[str, Any]] = ledger.dataset_state().experiments
        """What the sink returned for each set. A trial joins its set's experiment."""
        self._waiting: list[_Waiting] = []
        self._taken: list[_Waiting] = []
        self._last_found = 0

    def seconds_until_due(self) -> float | None:
        now = time.monotonic()
        for finished, trial_id in self._ledger.pending_after(self._last_found):
            self._last_found = finished
            heapq.heappush(self._waiting, _Waiting(now, trial_id))
        return seconds_until(self._waiting[0].due) if self._waiting else None

    def take(self) -> list[PendingTrial]:
        batch: list[_Waiting] = []
        room, size, now = batch_size(), 0, time.monotonic()
        while self._waiting and self._waiting[0].due <= now and size < BATCH_BYTES:
            room = min(room, batch_size(self._waiting[0].failures))
            if len(batch) >= room:
                break
            batch.append(heapq.heappop(self._waiting))
            size += self._ledger.stored_size(batch[-1].trial_id)
        entries = self._ledger.begin_sending([waiting.trial_id for waiting in batch])
        trials, self._taken = [], []
        for waiting, entry in zip(batch, entries, strict=True):
            try:
                trials.append(self.load(entry))
            except (ValueError, TypeError, KeyError) as error:
                reason = f"its records in the run folder cannot be read: {type(error).__name__}"
                self._ledger.write([entry._replace(state="rejected", reason=reason)])
            else:
                self._taken.append(waiting)
        return trials

    def settle(self, receipts: Sequence[Receipt]) -> None:
        answered = list(zip(self._taken, receipts, strict=True))
        self._ledger.write(_entry(waiting.trial_id, receipt) for waiting, receipt in answered)
        now = time.monotonic()
        for waiting, receipt in answered:
            if receipt.outcome == "accepted":
                due = now + max(receipt.delay, SHORTEST_DELAY)
                heapq.heappush(self._waiting, _Waiting(due, waiting.trial_id))
            elif receipt.outcome in ("retry", "stopped"):
                heapq.heappush(self._waiting, _Waiting(now, waiting.trial_id, waiting.failures + 1))

    def load(self, entry: Entry) -> PendingTrial:
        trial = self._store.trial(entry.trial_id)
        start = replace(trial.start, state=entry.sink_state, maybe_sent=entry.maybe_sent)
        if not trial.result.superseded:
            start.item = self._store.item(start.scenario_id)
            start.experiment = self.experiments.get(start.set_id)
        return PendingTrial(
            start=start,
            events=trial.events,
            result=trial.result,
            metrics=rollup(trial.events, trial.result),
            salt=self._salt,
            id_scheme=self.id_scheme,
            interrupted=entry.state == SENDING,
        )


def _entry(trial_id: int, receipt: Receipt) -> Entry:
    maybe_sent = receipt.maybe_sent or receipt.outcome == "delivered"
    return Entry(trial_id, receipt.outcome, maybe_sent, receipt.state, receipt.url, receipt.reason)
