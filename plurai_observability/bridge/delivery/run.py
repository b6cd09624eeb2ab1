"""Delivers a run folder to a sink in the background, while the run goes on or afterwards."""

import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from plurai_observability.bridge.deadlines import Deadline, backoff
from plurai_observability.bridge.delivery.queue import (
    BATCH_BYTES,
    batch_size,
    destination_of,
    safe_reason,
    upload_of,
)
from plurai_observability.bridge.delivery.run_queue import RunQueue
from plurai_observability.bridge.delivery.worker import LONGEST_BACKOFF, DeliveryWorker, SendResult
from plurai_observability.bridge.errors import SendError
from plurai_observability.bridge.protocol import (
    DatasetSync,
    NoOpSink,
    ObservabilitySink,
    Receipt,
    RunView,
    sink_name,
)
from plurai_observability.bridge.sink.base import BaseSink
from plurai_observability.bridge.sink.upload import starting_over
from plurai_observability.records.redaction import Redactor
from plurai_observability.settings.variables import Variables
from plurai_observability.store.ledger import LOCK_FILE, Entry, Ledger
from plurai_observability.store.locks import take_lock
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError

_LOCK_POLL_SECONDS = 0.1


@dataclass(kw_only=True)
class DeliveryReport:
    """The counts cover the whole run at this destination, whichever process sent the trials."""

    sink: str
    delivered: int = 0
    pending: int = 0
    rejected: int = 0
    dataset_synced: bool = True
    problem: str | None = None
    """Why trials are pending, the dataset is not synced, or a check did not finish."""
    rejections: list[str] = field(default_factory=list)
    """A line for each rejected trial, with the platform's reason."""
    notes: list[str] = field(default_factory=list)
    experiment_urls: dict[str, str] = field(default_factory=dict)
    """Each experiment's page, by set id."""
    verified: int = 0
    """How many delivered trials were read back on request."""
    incomplete: int = 0
    """How many of those lacked spans, and became pending again."""


class Delivery:
    """Runs a `DeliveryWorker` over a run folder in a thread, and syncs the run's datasets.

    Nothing that the sink does can raise here, or hold `finish` past its timeout.
    """

    def __init__(
        self,
        folder: Path,
        sink: ObservabilitySink[Any],
        *,
        again: Literal["verify", "resend"] | None = None,
    ) -> None:
        """`again` says what to do first with the trials that count as delivered."""
        if again == "verify" and not (isinstance(sink, BaseSink) and sink.can_verify):
            raise UsageError(
                f"The {sink_name(sink)} sink cannot read back what the platform holds, so it "
                "cannot verify. Use --resend to send everything again."
            )
        self._folder = folder.resolve()
        self._sink = sink
        self._again = again
        self._destination = destination_of(sink)
        self._redactor = Redactor(Variables().secrets())
        self._deadline = Deadline()
        self._thread: threading.Thread | None = None
        self._worker: DeliveryWorker | None = None
        self._folder_problem: str | None = None
        self._notes: dict[str, None] = {}
        self._verified = self._incomplete = 0

    def start(self) -> None:
        """Raises `UsageError` if the folder holds no run, or cannot be written."""
        if self._thread or isinstance(self._sink, NoOpSink):
            return
        try:
            with RunStore(self._folder) as store:
                ledger = Ledger(store.connection, self._destination)
                if getattr(self._sink, "former_destination", None):
                    ledger = ledger.adopt(destination_of(self._sink, "former_destination"))
                    self._destination = ledger.destination
                ledger.register(sink_name(self._sink))
        except sqlite3.Error as error:
            raise UsageError(
                f"Cannot record deliveries in {self._folder}: {error}. Without that record a "
                "trace could be sent twice. Make the folder writable, or sync a copy of it."
            ) from error
        self._thread = threading.Thread(target=self._work, name="plurai-delivery", daemon=True)
        self._thread.start()

    def finish(self, timeout: float) -> DeliveryReport:
        """Call it once the last trial is committed. It does not close the sink."""
        self._deadline.finish_within(timeout)
        self.start()
        if self._thread is None:
            return DeliveryReport(sink=sink_name(self._sink))
        try:
            self._thread.join(self._deadline.left())
        finally:
            self._deadline.finish_within(0)
        return self._report(timeout)

    def _report(self, timeout: float) -> DeliveryReport:
        with RunStore(self._folder) as store:
            ledger = Ledger(store.connection, self._destination)
            delivered, pending, rejected = ledger.counts()
            dataset, rejections = ledger.dataset_state(), ledger.rejections()
        synced = not pending and dataset.complete_for == delivered
        problem = (
            self._folder_problem
            or (self._worker and self._worker.problem)
            or f"sending did not finish within {timeout:g} seconds"
        )
        if self._again:
            problem = f"--{self._again} did not finish: {problem}"
        return DeliveryReport(
            sink=sink_name(self._sink),
            delivered=delivered,
            pending=pending,
            rejected=rejected,
            dataset_synced=synced,
            problem=None if synced and not self._again else self._redactor.text(problem),
            rejections=[f"{name} trial {trial}: {reason}" for name, trial, reason in rejections],
            notes=list(self._notes),
            experiment_urls=dataset.urls,
            verified=self._verified,
            incomplete=self._incomplete,
        )

    def _work(self) -> None:
        failures = 0
        while self._deadline.left():
            try:
                if (lock := take_lock(self._folder / LOCK_FILE)) is None:
                    self._folder_problem = "another process is delivering this run"
                    self._deadline.sleep(_LOCK_POLL_SECONDS)
                    continue
                self._folder_problem = None
                with closing(lock), RunStore(self._folder) as store:
                    self._deliver(store, Ledger(store.connection, self._destination))
                return
            except Exception as error:
                # A full disk, for example. The ledger says where to go on once it has passed.
                self._folder_problem = f"cannot use {self._folder}: {error}"
                failures += 1
                self._deadline.sleep(backoff(failures, LONGEST_BACKOFF))

    def _deliver(self, store: RunStore, ledger: Ledger) -> None:
        queue = RunQueue(store, ledger)
        worker = self._worker = DeliveryWorker(queue, upload_of(self._sink), self._keep_notes)
        # Whoever runs a sync again has often put the cause of a rejection right.
        ledger.reopen_rejected()
        if self._again == "resend":
            self._reopen(ledger, dict.fromkeys(ledger.begun()))
        elif self._again == "verify":
            unchecked = ledger.delivered()
            while unchecked:
                verify = partial(self._verify_batch, queue, ledger, unchecked)
                if not worker.repeat(verify, self._deadline):
                    return
        self._again = None
        sync = partial(self._sync_dataset, store, ledger, queue)
        if not worker.run(self._deadline, prepare=partial(sync, False)):
            return
        # Syncing an old run again must not put its scenarios back over later edits.
        if ledger.dataset_state().complete_for != ledger.counts()[0]:
            worker.repeat(partial(sync, True), self._deadline)

    def _sync_dataset(
        self, store: RunStore, ledger: Ledger, queue: RunQueue, final: bool, timeout: float
    ) -> SendResult:
        before, info = ledger.dataset_state(), store.info
        view = RunView(
            run_id=info.run_id,
            started_at=info.started_at,
            items=list(store.items()),
            trials=info.trials,
            agent_version=info.agent_version,
            experiments=before.experiments,
            final=final,
            outcomes=[(r.set_id, r.scenario_id, r.status) for r in store.rows()] if final else (),
            id_scheme=queue.id_scheme,
        )
        try:
            synced = self._sink.sync_dataset(view, timeout) or DatasetSync()
        except BaseException as raised:
            return _failure(error := SendError.from_exception(raised), safe_reason(error))
        complete_for = ledger.counts()[0] if final and not synced.problem else None
        urls = before.urls | synced.urls
        ledger.write_dataset_state(
            replace(before, experiments=synced.experiments, urls=urls, complete_for=complete_for)
        )
        queue.experiments = synced.experiments
        result = SendResult.of_sync(synced)
        result.progressed |= synced.experiments != before.experiments
        return result

    def _verify_batch(
        self, queue: RunQueue, ledger: Ledger, unchecked: list[int], timeout: float
    ) -> SendResult:
        """Reads back the first few of `unchecked`, and takes them off that list."""
        assert isinstance(self._sink, BaseSink)
        batch, size = [], 0
        for trial_id in unchecked[: batch_size()]:
            if size < BATCH_BYTES:
                batch.append(trial_id)
                size += ledger.stored_size(trial_id)
        try:
            counts = self._sink.count_stored([queue.load(ledger.entry(i)) for i in batch], timeout)
        except SendError as error:
            result = _failure(error, str(error))
            return replace(result, stopped=result.stopped or error.kind == "refused")
        lacking = {i: seen for i, (seen, whole) in zip(batch, counts, strict=True) if seen < whole}
        self._reopen(ledger, dict(lacking))
        self._verified += len(batch)
        self._incomplete += len(lacking)
        del unchecked[: len(batch)]
        return SendResult(progressed=True)

    def _reopen(self, ledger: Ledger, spans_seen: dict[int, int | None]) -> None:
        """Makes trials pending again. None, in place of a count, has all their spans sent."""
        if not spans_seen:
            return
        # The experiment may be gone too, so the sink looks for it again by its name.
        ledger.write_dataset_state(
            replace(ledger.dataset_state(), experiments={}, complete_for=None)
        )

        def reopened(entry: Entry) -> Entry:
            state = None
            if isinstance(self._sink, BaseSink):
                state = starting_over(entry.sink_state, seen=spans_seen[entry.trial_id])
            return entry._replace(state="retry", sink_state=state)

        ledger.write(reopened(ledger.entry(trial_id)) for trial_id in spans_seen)

    def _keep_notes(self, receipts: Sequence[Receipt]) -> None:
        self._notes |= {receipt.note: None for receipt in receipts if receipt.note}


def _failure(error: SendError, problem: str) -> SendResult:
    return SendResult(
        failed=True, stopped=error.stops_delivery, delay=error.retry_after, problem=problem
    )
