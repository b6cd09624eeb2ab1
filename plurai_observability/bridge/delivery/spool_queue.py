"""The spool as a queue of trials for one destination."""

import time
from collections.abc import Sequence
from typing import Any

from plurai_observability.bridge.delivery.queue import (
    BATCH_BYTES,
    SHORTEST_DELAY,
    batch_size,
    destination_of,
)
from plurai_observability.bridge.protocol import PendingTrial, Receipt, sink_name
from plurai_observability.records.events import FaultEvent, events_from_json, from_fields
from plurai_observability.records.metrics import RollupMetric
from plurai_observability.records.trials import DatasetItem, TrialResult, TrialStart, stable_id
from plurai_observability.settings.base import SinkConfig
from plurai_observability.settings.settings import SpoolSettings
from plurai_observability.store.spool import Destination, Spool, State, StoredTrace
from plurai_observability.util.json import loads, to_json

_RECOVERY_SECONDS = 2.0
_STATES: dict[str, State] = {"delivered": "delivered", "rejected": "rejected"}


def open_spool(sink: object, settings: SpoolSettings) -> Spool:
    """A handle through which traces are written for `sink`, and sent to it."""
    project, record_content = "", True
    if isinstance(config := getattr(sink, "config", None), SinkConfig):
        project = stable_id(config.identity() | {"endpoint": None})
        record_content = config.record_content
    destination = Destination(destination_of(sink), sink_name(sink), project, record_content)
    return Spool(settings.spool, destination, int(settings.spool_limit_mb * 1e6))


def full_spool_message(spool: Spool) -> str:
    return (
        f"the spool {spool.folder} has reached its limit of {spool.limit / 1e6:g} MB, so new "
        f"traces are being LOST. Send those that wait with 'plurai sync {spool.folder}', or "
        "raise PLURAI__SPOOL_LIMIT_MB"
    )


class SpoolQueue:
    """A `TrialQueue` that any number of processes may use at once, each through its own."""

    def __init__(self, spool: Spool, *, own: bool = False, through: int | None = None) -> None:
        """With `own`, it holds only what was written through this handle on the spool.

        With `through`, it holds only what had begun when `Spool.last_id` returned that.
        """
        self._spool = spool
        self._own = own
        self.through = through
        self._taken: list[int] = []
        self._next_recovery = 0.0

    def seconds_until_due(self) -> float | None:
        if time.monotonic() >= self._next_recovery:
            self._spool.recover()
            self._next_recovery = time.monotonic() + _RECOVERY_SECONDS
        due = self._spool.next_due(own=self._own, through=self.through)
        return None if due is None else max(due - time.time(), 0.0)

    def take(self) -> list[PendingTrial]:
        batch: list[StoredTrace] = []
        room, size = batch_size(), 0
        with self._spool.transaction():
            due = self._spool.due_failures(room, own=self._own, through=self.through)
            for row, failures in due:
                room = min(room, batch_size(failures))
                if len(batch) >= room or size >= BATCH_BYTES:
                    break
                batch.append(self._spool.take(row))
                size += sum(map(len, batch[-1].events))
        trials, self._taken = [], []
        for stored in batch:
            try:
                trials.append(_pending_trial(stored))
            except (ValueError, TypeError, KeyError) as error:
                reason = f"its records in the spool cannot be read: {type(error).__name__}"
                self._settle(stored.id, Receipt(trace_id="", outcome="rejected", reason=reason))
            else:
                self._taken.append(stored.id)
        return trials

    def settle(self, receipts: Sequence[Receipt]) -> None:
        with self._spool.transaction():
            for row, receipt in zip(self._taken, receipts, strict=True):
                self._settle(row, receipt)

    def _settle(self, row: int, receipt: Receipt) -> None:
        self._spool.settle(
            row,
            _STATES.get(receipt.outcome, "pending"),
            delay=max(receipt.delay, SHORTEST_DELAY) if receipt.outcome == "accepted" else 0,
            failed=receipt.outcome in ("retry", "stopped"),
            maybe_sent=receipt.maybe_sent or receipt.outcome == "delivered",
            sink_state=to_json(receipt.state),
            reason=receipt.reason,
        )


def _pending_trial(stored: StoredTrace) -> PendingTrial:
    fields: dict[str, Any] = loads(stored.start)
    start = from_fields(TrialStart, fields)
    start.item = from_fields(DatasetItem, fields["item"]) if fields.get("item") else None
    start.experiment = loads(stored.experiment or "null")
    start.state, start.maybe_sent = loads(stored.sink_state or "null"), bool(stored.maybe_sent)
    events = events_from_json(map(loads, stored.events))
    if stored.result:
        result = TrialResult.from_json(loads(stored.result))
    else:
        times = (e.at if isinstance(e, FaultEvent) else e.ended_at for e in events)
        ended_at = max(times, default=start.started_at)
        result = TrialResult(
            status="not_measured", ended_at=ended_at, ended_early_cause="process_ended"
        )
    if stored.cut_short:
        result.ended_early_cause = "spool_full"
    return PendingTrial(
        start=start,
        events=events,
        result=result,
        metrics=[from_fields(RollupMetric, row) for row in loads(stored.metrics or "[]")],
        salt=stored.salt,
        interrupted=bool(stored.interrupted),
        record_content=bool(stored.record_content),
    )
