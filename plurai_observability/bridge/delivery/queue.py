"""The finished trials that a sink holds between flushes, and how a stored one is handed to it."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from plurai_observability.bridge.protocol import ObservabilitySink, Outcome, Receipt
from plurai_observability.bridge.trace.mapping import PendingTrial
from plurai_observability.records.metrics import rollup
from plurai_observability.records.trials import FinishedTrial, TrialStart
from plurai_observability.util.json import to_json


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


_Key = tuple[str, str]
"""A trace id and its salt."""


class TrialQueue:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._parcels: dict[_Key, PendingTrial] = {}
        self._delivered: dict[_Key, dict[str, Any] | None] = {}
        """The last state of each trial that no run folder keeps."""
        self._linked: set[tuple[str, str, str]] = set()
        self._quiet_until = 0.0

    def add(self, parcel: PendingTrial) -> None:
        with self._lock:
            if _key(parcel) in self._delivered and not isinstance(parcel.start, StoredStart):
                parcel.start = replace(parcel.start, maybe_sent=True)
            self._parcels[_key(parcel)] = parcel

    def kept(self) -> int:
        """How many trials would be lost with this sink."""
        with self._lock:
            return sum(not isinstance(p.start, StoredStart) for p in self._parcels.values())

    def due(self) -> tuple[list[PendingTrial], list[Receipt]]:
        """The parcels to send now, and receipts for those that must wait."""
        now = time.monotonic()
        with self._lock:
            if now < self._quiet_until:
                return [], self.postpone("the platform asked for a pause", self._quiet_until - now)
            parcels = list(self._parcels.values())
        waiting = [
            self.receipt(parcel, "accepted", "waiting for the platform", parcel.due - now)
            for parcel in parcels
            if parcel.due > now
        ]
        return [parcel for parcel in parcels if parcel.due <= now], waiting

    def settle(self, parcels: Sequence[PendingTrial], receipts: Sequence[Receipt]) -> None:
        now = time.monotonic()
        with self._lock:
            for parcel, receipt in zip(parcels, receipts, strict=True):
                if receipt.outcome == "retry":
                    self._quiet_until = max(self._quiet_until, now + receipt.delay)
                if self._parcels.get(_key(parcel)) is parcel:
                    del self._parcels[_key(parcel)]
                if isinstance(parcel.start, StoredStart) or receipt.outcome == "rejected":
                    continue
                if receipt.outcome == "delivered":
                    self._delivered[_key(parcel)] = receipt.state
                    continue
                parcel.start = replace(
                    parcel.start, state=receipt.state, maybe_sent=receipt.maybe_sent
                )
                parcel.due = now + receipt.delay if receipt.outcome == "accepted" else 0.0
                # At the back, so that a trial which always fails does not block the others.
                self._parcels.setdefault(_key(parcel), parcel)

    def fail(self, parcels: Sequence[PendingTrial], like: Receipt) -> list[Receipt]:
        """Receipts for parcels that were not tried, because the platform had just failed."""
        receipts = [self.receipt(p, like.outcome, like.reason, like.delay) for p in parcels]
        with self._lock:
            for parcel in parcels:
                if isinstance(parcel.start, StoredStart):
                    self._parcels.pop(_key(parcel), None)
        return receipts

    def postpone(self, reason: str, delay: float = 0.0) -> list[Receipt]:
        with self._lock:
            parcels = list(self._parcels.values())
        return self.fail(parcels, Receipt(trace_id="", outcome="retry", reason=reason, delay=delay))

    def link(
        self,
        trial: FinishedTrial,
        run_id: str,
        experiments: Mapping[str, dict[str, Any]],
        linking: str,
    ) -> None:
        """Queues what it takes for a trial, sent or not, to join the experiment of `run_id`."""
        start = trial.start
        key = (start.trace_id, run_id if linking == "by_copy" else "")
        # A sync with more trials may have made a new experiment, which this one must join too.
        experiment = "" if linking == "by_copy" else to_json(experiments.get(start.set_id))
        joined = (start.trace_id, run_id, experiment)
        with self._lock:
            waiting, delivered = self._parcels.get(key), key in self._delivered
            done = joined in self._linked or linking == "with_spans"
            if trial.result.superseded or (done and (waiting or delivered)):
                return
            self._linked.add(joined)
            start = replace(
                start,
                experiment=experiments.get(start.set_id),
                state=waiting.start.state if waiting else self._delivered.get(key),
                maybe_sent=waiting.start.maybe_sent if waiting else delivered,
            )
            metrics = rollup(trial.events, trial.result)
            self._parcels[key] = PendingTrial(
                start=start, events=trial.events, result=trial.result, metrics=metrics, salt=key[1]
            )

    @staticmethod
    def receipt(
        parcel: PendingTrial, outcome: Outcome, reason: str | None, delay: float = 0
    ) -> Receipt:
        """For a parcel that stays as it was."""
        start = parcel.start
        # With no state, the next try assumes the worst of a flush that was interrupted.
        interrupted = isinstance(start, StoredStart) and start.interrupted
        return Receipt(
            trace_id=start.trace_id,
            outcome=outcome,
            reason=reason or "",
            delay=delay,
            state=None if interrupted else start.state,
            maybe_sent=start.maybe_sent,
        )


def _key(parcel: PendingTrial) -> _Key:
    return parcel.start.trace_id, parcel.salt
