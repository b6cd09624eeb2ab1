"""The sink protocol, written once over the hooks that a platform's sink supplies."""

import json
import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any, Self

from plurai_observability.bridge.deadlines import backoff, batch_size, call_by, seconds_until
from plurai_observability.bridge.delivery.datasets import numbered, view_of
from plurai_observability.bridge.delivery.queue import StoredStart, TrialQueue
from plurai_observability.bridge.errors import SendError
from plurai_observability.bridge.protocol import DatasetSync, HoldsTrial, Receipt, RunView
from plurai_observability.bridge.sink.hooks import Config, SinkHooks
from plurai_observability.bridge.sink.http import HttpClient
from plurai_observability.bridge.sink.upload import BatchUpload
from plurai_observability.bridge.trace.cleaning import SMALLEST_CUT, SpanSanitizer
from plurai_observability.bridge.trace.mapping import Mapper, PendingTrial, RunContext, cut_item
from plurai_observability.bridge.trace.types import Experiment, Trace
from plurai_observability.records.events import Event, events_from_json
from plurai_observability.records.metrics import RollupMetric, rollup
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import DatasetItem, TrialResult, TrialStart
from plurai_observability.util.errors import UsageError, missing_extra
from plurai_observability.util.json import to_json, to_jsonable

logger = logging.getLogger("plurai")


class BaseSink(SinkHooks[Config]):
    """Subclass it, set `config_class`, and write the hooks of `SinkHooks`. It is thread-safe.

    A trial from a run folder is forgotten after each flush, since the folder keeps it. Any other
    stays in memory until it is delivered or rejected, and is tried again by `flush` and `close`.
    """

    def __init__(self, config: Config | None = None) -> None:
        """Makes no request. Without `config`, the settings come from the environment."""
        self.config = self.config_class() if config is None else config
        self.name = self.config.prefix.lower()
        if not all(map(_installed, self.requires)):
            raise missing_extra(type(self).__name__, self.name)
        self.http = HttpClient()
        self._cleaner = SpanSanitizer(
            Redactor(self.config.secrets()),
            record_content=self.config.record_content,
            limit=self.max_value_characters,
        )
        self._mapper = Mapper(self._cleaner, self.config.dataset)
        self._outbox = TrialQueue()
        self._sending = threading.Lock()
        self._last_growth = 0.0
        self._experiments: dict[str, DatasetSync] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def destination(self) -> str:
        """Tells this project from any other, in a run's ledger. It holds no secret."""
        return to_json([self.name, self.config.identity()])

    def prepare_run(self, trial: TrialStart) -> RunContext:
        if not isinstance(trial, StoredStart):
            item = trial.item and DatasetItem(**to_jsonable(trial.item))
            trial = replace(trial, item=item, tags=to_jsonable(trial.tags))
        return self.context_class(trial)

    def record(self, context: RunContext, event: Event) -> None:
        if isinstance(event, Event):
            stored = isinstance(context._start, StoredStart)
            context._events += [event] if stored else events_from_json([to_jsonable(event)])

    def finish_run(
        self,
        context: RunContext,
        result: TrialResult,
        metrics: Sequence[RollupMetric] | None = None,
    ) -> None:
        """Without `metrics`, the usual ones are worked out from the events and the result."""
        start, events = context._start, context._events
        if metrics is None:
            metrics = rollup(events, result)
        salt = start.salt if isinstance(start, StoredStart) else ""
        if not isinstance(start, StoredStart):
            result = TrialResult.from_json(to_jsonable(result))
            metrics = [RollupMetric(**to_jsonable(metric)) for metric in metrics]
        self._outbox.add(
            PendingTrial(start=start, events=events, result=result, metrics=metrics, salt=salt)
        )

    def flush(self, timeout: float = 30.0) -> list[Receipt]:
        deadline = time.monotonic() + timeout
        if not self._sending.acquire(timeout=seconds_until(deadline)):
            return self._outbox.postpone("an earlier flush is still sending")
        try:
            parcels, receipts = self._outbox.due()
            for first in range(0, len(parcels), batch_size()):
                batch = parcels[first : first + batch_size()]
                settled = self._ship(batch, deadline)
                self._outbox.settle(batch, settled)
                receipts += settled
                if failed := next((r for r in settled if r.outcome in ("retry", "stopped")), None):
                    return receipts + self._outbox.fail(parcels[first + len(batch) :], failed)
            return receipts
        finally:
            self._sending.release()

    def sync_dataset(
        self, run: RunView | Sequence[HoldsTrial], timeout: float = 60.0
    ) -> DatasetSync:
        deadline = time.monotonic() + timeout
        if isinstance(run, RunView):
            return self._sync(run, deadline)
        trials = numbered([result.trial for result in run])
        if not trials:
            return DatasetSync()
        if self.linking == "with_spans":
            # Each trial joined its own run's experiment as it was sent.
            trials = [result.trial for result in run]
        view = view_of(trials)
        synced = self._sync_own(view, deadline, patient=True)
        if synced.problem:
            return synced
        with self._sending:
            for trial in trials:
                self._outbox.link(trial, view.run_id, synced.experiments, self.linking)
        if problem := self._drain(deadline):
            return replace(synced, problem=problem)
        return self._sync_own(replace(view, final=True), deadline, patient=True)

    def check(self, timeout: float = 10.0) -> str | None:
        """What is wrong, or None when the endpoint accepts the credentials."""
        try:
            call_by(time.monotonic() + timeout, self.probe)
        except SendError as error:
            return self._explain(error)
        return None

    def read_trace(self, trace_id: str, timeout: float = 60.0) -> list[dict[str, Any]]:
        """The platform's own records of a trace. Raises ValueError when it cannot be read."""
        try:
            return call_by(time.monotonic() + timeout, partial(self.fetch_trace, trace_id))
        except SendError as error:
            reason = self._explain(error)
            raise UsageError(f"{self.name}: trace {trace_id!r} cannot be read: {reason}") from None

    def close(self, timeout: float = 30.0) -> None:
        deadline = time.monotonic() + timeout
        if problem := self._drain(deadline):
            logger.warning("%s: closed with trials undelivered: %s", self.name, problem)
        with suppress(SendError):
            call_by(max(deadline, time.monotonic() + 0.1), self.release)
        self.http._close()

    def _ship(self, parcels: list[PendingTrial], deadline: float) -> list[Receipt]:
        """A receipt for each parcel, in order."""
        receipts: dict[PendingTrial, Receipt] = {}
        traces: dict[PendingTrial, Trace] = {}
        failed = self._join_experiments(parcels, deadline) if self.linking == "with_spans" else None
        if failed:
            return [
                TrialQueue.receipt(
                    p, "stopped" if failed.stopped else "retry", failed.problem, failed.delay
                )
                for p in parcels
            ]
        for parcel in parcels:
            try:
                traces[parcel] = self._mapper.trace(parcel)
            except Exception as error:
                reason = self._cleaner.reason(f"the trial's records are malformed: {error!r}")
                receipts[parcel] = TrialQueue.receipt(parcel, "rejected", reason)
        trials = [(parcel.start, trace) for parcel, trace in traces.items()]
        shipment = BatchUpload(self, trials, deadline, self._explain, self._last_growth)
        receipts.update(zip(traces, shipment.run(), strict=True))
        self._last_growth = shipment.last_growth
        return [receipts[parcel] for parcel in parcels]

    def _join_experiments(self, parcels: list[PendingTrial], deadline: float) -> DatasetSync | None:
        """Gives a program's own trials their experiment. Returns the sync that failed."""
        for parcel in parcels:
            start = parcel.start
            if start.item and start.experiment is None and not isinstance(start, StoredStart):
                synced = self._sync_own(view_of([parcel]), deadline, patient=False)
                if synced.problem:
                    return synced
                parcel.start = replace(start, experiment=synced.experiments[start.item.set_id])
        return None

    def _sync_own(self, run: RunView, deadline: float, *, patient: bool) -> DatasetSync:
        """For a run with no folder: this sink keeps the state, and tries again if `patient`."""
        failures = 0
        while True:
            known = self._experiments.get(run.run_id, DatasetSync()).experiments
            synced = self._sync(replace(run, experiments=known), deadline)
            self._experiments[run.run_id] = synced
            failures += 1
            pause = max(synced.delay, backoff(failures, 5))
            if (
                not (patient and synced.problem)
                or synced.stopped
                or pause > seconds_until(deadline)
            ):
                return synced
            time.sleep(pause)

    def _sync(self, run: RunView, deadline: float) -> DatasetSync:
        synced = DatasetSync(experiments=dict(run.experiments))
        for set_id, experiment in self._mapper.experiments(run).items():
            try:
                if url := self._sync_cutting(experiment, deadline):
                    synced.urls[set_id] = url
            except SendError as error:
                synced.problem = f"dataset {experiment.dataset!r}: {self._explain(error)}"
                synced.delay = error.retry_after
                synced.stopped = error.kind in ("unauthorized", "refused", "too_large")
                break
            finally:
                # A copy, because a hook that overran may still be changing it.
                synced.experiments[set_id] = json.loads(to_json(experiment.state))
        return synced

    def _sync_cutting(self, experiment: Experiment, deadline: float) -> str | None:
        limit = self.max_value_characters
        while True:
            try:
                return call_by(deadline, partial(self.sync_experiment, experiment))
            except SendError as error:
                if error.kind != "too_large" or limit <= SMALLEST_CUT:
                    raise
            limit //= 4
            for item in experiment.items:
                cut_item(item, limit)

    def _drain(self, deadline: float) -> str | None:
        """Flushes until this sink holds nothing. Returns what kept it from that."""
        failures, problem, rejected = 0, "no time was left to send", []
        while self._outbox.kept() and seconds_until(deadline):
            receipts = self.flush(seconds_until(deadline))
            rejected += [receipt.reason for receipt in receipts if receipt.outcome == "rejected"]
            waiting = [r for r in receipts if r.outcome not in ("delivered", "rejected")]
            if not waiting:
                continue
            problem = waiting[-1].reason
            failures = failures + 1 if len(waiting) == len(receipts) else 1
            failed = any(receipt.outcome == "retry" for receipt in waiting)
            pause = max(min(r.delay for r in waiting), backoff(failures, 5) if failed else 0)
            if pause > seconds_until(deadline) or any(r.outcome == "stopped" for r in waiting):
                break
            time.sleep(pause)
        if kept := self._outbox.kept():
            return f"{kept} pending: {problem}"
        return f"{len(rejected)} rejected: {rejected[0]}" if rejected else None

    def _explain(self, error: SendError) -> str:
        reason = self._cleaner.reason(str(error)).rstrip(". ")
        if error.kind == "unauthorized":
            return f"{reason}. Check {self.config.credential_variables()}."
        wrong_place = error.status is not None and (
            error.status < 400 or error.status in (404, 405)
        )
        if error.kind == "outage" and (wrong_place or reason.startswith("Connect")):
            return f"{reason}. Check {self.config.variable_of('endpoint')}."
        return reason


def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False
