"""Delivers a run folder to a sink in the background, while the run goes on or afterwards."""

import heapq
import math
import random
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from plurai_observability.bridge.deadlines import backoff, batch_size, seconds_until
from plurai_observability.bridge.delivery.queue import StoredStart, replay
from plurai_observability.bridge.protocol import (
    DatasetSync,
    NoOpSink,
    ObservabilitySink,
    Receipt,
    RunView,
    sink_name,
)
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import FinishedTrial, stable_id
from plurai_observability.settings.variables import Variables
from plurai_observability.store.ledger import LOCK_FILE, SENDING, DatasetState, Entry, Ledger
from plurai_observability.store.locks import take_lock
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import describe

CALL_SECONDS = 120.0
_BATCH_BYTES = 8_000_000


@dataclass(order=True)
class _Waiting:
    due: float
    trial_id: int
    failures: int = field(default=0, compare=False)


@dataclass
class Step:
    """How a call to the sink went."""

    progressed: bool = False
    failed: bool = False
    stopped: bool = False
    delay: float = 0.0
    """The pause that the platform asked for."""
    problem: str | None = None


class Courier:
    """For one thread, which holds the run's lock. It keeps one batch of trials in memory."""

    def __init__(
        self,
        store: RunStore,
        ledger: Ledger,
        sink: ObservabilitySink[Any],
        describe: Callable[[BaseException], str],
        notes: dict[str, None],
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._sink = sink
        self._describe = describe
        self._notes = notes
        self._salt = ledger.choose_salt()
        self._dataset = ledger.dataset_state()
        self._waiting: list[_Waiting] = []
        self._last_found = 0
        self.has_experiments = False
        # Whoever runs a sync again has often put the cause right.
        ledger.reopen_rejected()

    def next_due(self) -> float | None:
        """Looks for newly finished trials. When the next send is due, if any trial is pending."""
        now = time.monotonic()
        for place, trial_id in self._ledger.pending_after(self._last_found):
            self._last_found = place
            heapq.heappush(self._waiting, _Waiting(now, trial_id))
        return self._waiting[0].due if self._waiting else None

    def is_complete(self) -> bool:
        """Syncing an old run again must not put its scenarios back over later edits."""
        return self._dataset.complete_for == self._ledger.counts()[0]

    def sync_dataset(self, timeout: float, *, final: bool) -> Step:
        info = self._store.info
        view = RunView(
            run_id=info.run_id,
            started_at=info.started_at,
            items=list(self._store.items()),
            trials=info.trials,
            agent_version=info.agent_version,
            experiments=self._dataset.experiments,
            final=final,
        )
        try:
            synced = self._sink.sync_dataset(view, timeout) or DatasetSync()
            state = DatasetState(synced.experiments, self._dataset.urls | synced.urls)
            if final and not synced.problem:
                state.complete_for = self._ledger.counts()[0]
            self._ledger.write_dataset_state(state)
        except BaseException as error:
            return Step(failed=True, problem=self._describe(error))
        advanced = state.experiments != self._dataset.experiments
        self._dataset = state
        if synced.problem:
            return Step(advanced, True, synced.stopped, synced.delay, synced.problem)
        self.has_experiments = True
        return Step(progressed=True)

    def send_batch(self, timeout: float) -> Step:
        batch = self._take_batch()
        entries = self._ledger.begin_sending([waiting.trial_id for waiting in batch])
        trace_ids: dict[int, str] = {}
        step, receipts = Step(), {}
        for entry in entries:
            try:
                trial = self._load(entry)
                trace_ids[entry.trial_id] = trial.start.trace_id
                replay(self._sink, trial)
            except BaseException as error:
                step.problem = self._describe(error)
        try:
            receipts = {receipt.trace_id: receipt for receipt in self._sink.flush(timeout)}
            answered = {i: receipts[trace] for i, trace in trace_ids.items() if trace in receipts}
            self._ledger.write(_entry(trial_id, receipt) for trial_id, receipt in answered.items())
        except BaseException as error:
            step.problem, answered = self._describe(error), {}
        silence = step.problem or "the sink gave no receipt for a trial"
        for waiting in batch:
            unanswered = Receipt(trace_id="", outcome="retry", reason=silence)
            self._follow_up(waiting, answered.get(waiting.trial_id, unanswered), step)
        return step

    def _follow_up(self, waiting: _Waiting, receipt: Receipt, step: Step) -> None:
        if receipt.note:
            self._notes[receipt.note] = None
        now = time.monotonic()
        if receipt.outcome in ("delivered", "rejected"):
            step.progressed = True
        elif receipt.outcome == "accepted":
            step.progressed = True
            step.problem = step.problem or receipt.reason or None
            # The floor keeps a sink that names no delay from spinning the worker.
            heapq.heappush(
                self._waiting, _Waiting(now + max(receipt.delay, 0.05), waiting.trial_id)
            )
        else:
            step.failed, step.problem = True, receipt.reason
            step.stopped |= receipt.outcome == "stopped"
            step.delay = max(step.delay, receipt.delay)
            heapq.heappush(self._waiting, _Waiting(now, waiting.trial_id, waiting.failures + 1))

    def _take_batch(self) -> list[_Waiting]:
        batch: list[_Waiting] = []
        room, size, now = batch_size(), 0, time.monotonic()
        while self._waiting and self._waiting[0].due <= now and size < _BATCH_BYTES:
            room = min(room, batch_size(self._waiting[0].failures))
            if len(batch) >= room:
                break
            batch.append(heapq.heappop(self._waiting))
            size += self._ledger.stored_size(batch[-1].trial_id)
        return batch

    def _load(self, entry: Entry) -> FinishedTrial:
        trial = self._store.trial(entry.trial_id)
        start = StoredStart(
            **vars(trial.start), salt=self._salt, interrupted=entry.state == SENDING
        )
        start.state, start.maybe_sent = entry.sink_state, entry.maybe_sent
        if not trial.result.superseded:
            start.item = self._store.item(start.scenario_id)
            start.experiment = self._dataset.experiments.get(start.set_id)
        return replace(trial, start=start)


def _entry(trial_id: int, receipt: Receipt) -> Entry:
    delivered = receipt.outcome == "delivered"
    return Entry(
        trial_id,
        receipt.outcome,
        receipt.maybe_sent or delivered,
        None if delivered else receipt.state,
        receipt.url,
        receipt.reason,
    )


POLL_SECONDS = 0.5
_LONGEST_BACKOFF = 30.0
_LONGEST_BACKOFF_WHILE_AWAITED = 4.0


@dataclass(kw_only=True)
class DeliveryReport:
    """The counts cover the whole run at this destination, whichever process sent the trials."""

    sink: str
    delivered: int = 0
    pending: int = 0
    rejected: int = 0
    dataset_synced: bool = True
    problem: str | None = None
    """Why trials are pending, or the dataset is not synced."""
    rejections: list[str] = field(default_factory=list)
    """A line for each rejected trial, with the platform's reason."""
    notes: list[str] = field(default_factory=list)
    experiment_urls: dict[str, str] = field(default_factory=dict)
    """By set id."""


class Delivery:
    """Nothing that the sink does can raise here, or hold `finish` past its timeout."""

    def __init__(self, folder: Path, sink: ObservabilitySink[Any]) -> None:
        self._folder = folder.resolve()
        self._sink = sink
        self._name = sink_name(sink)
        self._destination = stable_id(self._name, str(getattr(sink, "destination", "")))
        self._redactor = Redactor(Variables().secrets())
        self._thread: threading.Thread | None = None
        self._wake = threading.Event()
        self._deadline = math.inf
        self._finishing = False
        self._problem: str | None = None
        self._notes: dict[str, None] = {}

    def start(self) -> None:
        """Raises `UsageError` if the folder holds no run, or cannot be written."""
        if self._thread or isinstance(self._sink, NoOpSink):
            return
        try:
            with RunStore(self._folder) as store:
                Ledger(store.connection, self._destination).register(self._name)
        except sqlite3.Error as error:
            raise UsageError(
                f"Cannot record deliveries in {self._folder}: {error}. Make the folder writable."
            ) from error
        self._thread = threading.Thread(target=self._work, name="plurai-delivery", daemon=True)
        self._thread.start()

    def finish(self, timeout: float) -> DeliveryReport:
        """Call it once the last trial is committed. It does not close the sink."""
        self._deadline = time.monotonic() + timeout
        self._finishing = True
        self.start()
        if self._thread is None:
            return DeliveryReport(sink=self._name)
        self._wake.set()
        try:
            self._thread.join(seconds_until(self._deadline))
        finally:
            self._deadline = 0.0
            self._wake.set()
        return self._report(timeout)

    def _report(self, timeout: float) -> DeliveryReport:
        with RunStore(self._folder) as store:
            ledger = Ledger(store.connection, self._destination)
            delivered, pending, rejected = ledger.counts()
            dataset, rejections = ledger.dataset_state(), ledger.rejections()
        synced = not pending and dataset.complete_for == delivered
        unfinished = f"sending did not finish within {timeout:g} seconds"
        return DeliveryReport(
            sink=self._name,
            delivered=delivered,
            pending=pending,
            rejected=rejected,
            dataset_synced=synced,
            problem=None if synced else self._problem or unfinished,
            rejections=[f"{name} trial {trial}: {reason}" for name, trial, reason in rejections],
            notes=list(self._notes),
            experiment_urls=dataset.urls,
        )

    def _work(self) -> None:
        failures = 0
        while self._time_left():
            try:
                lock = take_lock(self._folder / LOCK_FILE)
                if lock is None:
                    self._problem = "another process is delivering this run"
                    self._sleep(min(POLL_SECONDS, 0.1))
                    continue
                self._problem = None
                with closing(lock), RunStore(self._folder) as store:
                    ledger = Ledger(store.connection, self._destination)
                    self._deliver(Courier(store, ledger, self._sink, self._describe, self._notes))
                return
            except Exception as error:
                # The folder's trouble, such as a full disk. The ledger says where to go on.
                self._problem = f"cannot use {self._folder}: {error}"
                failures += 1
                self._sleep(backoff(failures, _LONGEST_BACKOFF))

    def _deliver(self, courier: Courier) -> None:
        failures = 0
        while self._time_left():
            # Read first: once it is set, the store holds every trial.
            finishing = self._finishing
            due = courier.next_due()
            timeout = min(CALL_SECONDS, self._time_left())
            if due is None and finishing:
                if courier.is_complete():
                    return
                step = courier.sync_dataset(timeout, final=True)
            elif due is None or due > time.monotonic():
                self._sleep(min(POLL_SECONDS, seconds_until(due or math.inf)))
                continue
            elif courier.has_experiments:
                step = courier.send_batch(timeout)
            else:
                step = courier.sync_dataset(timeout, final=False)
            # A call that the deadline cut short says less than the failure before it.
            if self._time_left() or not self._problem:
                self._problem = step.problem and self._redactor.text(step.problem)
            if step.stopped:
                return
            failures = (0 if step.progressed else failures) + step.failed
            if step.failed and not self._back_off(step, failures):
                return

    def _back_off(self, step: Step, failures: int) -> bool:
        """False when the platform asks for a pause that outlasts the deadline."""
        began, jitter = time.monotonic(), random.Random().uniform(0.7, 1.0)
        if step.delay:
            self._problem = f"{self._problem} (asked to wait {math.ceil(step.delay)} seconds)"
        while began + step.delay < self._deadline:
            longest = _LONGEST_BACKOFF_WHILE_AWAITED if self._finishing else _LONGEST_BACKOFF
            left = seconds_until(began + max(step.delay, jitter * backoff(failures, longest)))
            if not left:
                return True
            self._sleep(left)
        return False

    def _sleep(self, seconds: float) -> None:
        """`finish` cuts it short."""
        if self._wake.wait(min(seconds, self._time_left())):
            self._wake.clear()

    def _time_left(self) -> float:
        return seconds_until(self._deadline)

    def _describe(self, error: BaseException) -> str:
        return f"the sink raised {self._redactor.text(describe(error))[:300]}"
