"""Delivers a run folder to a sink in the background, while the run goes on or afterwards."""

import math
import random
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plurai_observability.bridge.courier import CALL_SECONDS, Courier, Step
from plurai_observability.bridge.deadlines import backoff, seconds_until
from plurai_observability.bridge.protocol import NoOpSink, ObservabilitySink, sink_name
from plurai_observability.bridge.variables import Variables
from plurai_observability.records.errors import UsageError
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import stable_id
from plurai_observability.records.values import describe
from plurai_observability.store.ledger import LOCK_FILE, Ledger
from plurai_observability.store.locks import take_lock
from plurai_observability.store.reader import RunStore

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
