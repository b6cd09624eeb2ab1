"""Delivers the trials of a program that has no run folder, on that program's own threads."""

import atexit
import hashlib
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from plurai_observability.bridge.deadlines import Deadline, seconds_until
from plurai_observability.bridge.delivery.queue import Upload
from plurai_observability.bridge.delivery.spool_queue import SpoolQueue, full_spool_message
from plurai_observability.bridge.delivery.worker import DeliveryWorker, Send
from plurai_observability.bridge.protocol import Outcome, PendingTrial, Receipt
from plurai_observability.records.credentials import secrets_in
from plurai_observability.records.events import events_from_json
from plurai_observability.records.metrics import rollup
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import (
    DatasetItem,
    FinishedTrial,
    TrialResult,
    TrialStart,
    stable_id,
)
from plurai_observability.store.spool import KnownTrace, Spool
from plurai_observability.util.json import dumps, to_json, to_jsonable

FLUSH_SECONDS = 10.0
EXIT_SECONDS = 10.0
_REST_SECONDS = 60.0
"""After a flush that ran out of time, `send` only spools for this long, to slow no trial."""
_MOST_UNTRIED_RECEIPTS = 1_000
"""Bounds the cost of a flush in a long outage. A newly added trial always gets its receipt."""

logger = logging.getLogger("plurai")


class SpooledDelivery:
    """Writes trials to the spool, and runs a `DeliveryWorker` over them whenever it is asked to.

    It is thread-safe, and sends only what was added through it. Failures are logged or returned
    in receipts, and never raised.
    """

    def __init__(
        self, name: str, spool: Spool, upload: Upload, redactor: Redactor, *, send_at_exit: bool
    ) -> None:
        self._name = name
        self._spool = spool
        self._redactor = redactor
        self._send_at_exit = send_at_exit
        self._worker = DeliveryWorker(SpoolQueue(spool, own=True), upload, self._log_rejections)
        self._sending = threading.Lock()
        self._added = 0
        self._lost: list[Receipt] = []
        self._rejections = 0
        self._last_rejection = ""
        self._resting_until = 0.0

    def add(self, trial: PendingTrial) -> str:
        """Spools a trial. Returns its trace id, which is new if another trial has its own."""
        return self._store(trial, link=False)

    def link(self, trial: FinishedTrial, experiment: dict[str, Any] | None, salt: str) -> None:
        """Spools what it takes for a trial, sent or not, to join an experiment.

        With no `experiment`, the trial is only spooled if it never was.
        """
        if not trial.result.superseded:
            start = replace(trial.start, experiment=experiment)
            self._store(_pending(replace(trial, start=start), salt), link=True)

    def send(self, trial: FinishedTrial) -> None:
        """Adds and flushes a trial, and logs what became of it."""
        trace_id, began = self.add(_pending(trial)), time.monotonic()
        outcome: Outcome = "retry"
        reason = "the platform has stopped answering"
        if began >= self._resting_until:
            own = [each for each in self.flush(FLUSH_SECONDS) if each.trace_id == trace_id]
            outcome, reason = (own[0].outcome, own[0].reason) if own else ("delivered", "")
            if time.monotonic() - began >= FLUSH_SECONDS:
                self._resting_until = time.monotonic() + _REST_SECONDS
        if outcome not in ("delivered", "rejected"):
            level = logging.INFO if outcome == "accepted" else logging.WARNING
            message = "%s: trace %s is not delivered yet, and waits in %s: %s"
            logger.log(level, message, self._name, trace_id, self._place(), reason)

    def flush(self, timeout: float) -> list[Receipt]:
        """Tries each trial that is due once. Those that it did not try get a receipt too."""
        deadline = Deadline(timeout)
        if not (self in _unfinished or self._lost):
            return []
        try:
            with self._turn(deadline) as worker:
                added, self._added = self._added, 0
                lost, self._lost = self._lost, []
                tried = worker.send_due(deadline) if worker else []
                untried = self._untried(tried, added, busy=worker is None)
                self._has_finished()
                return [*lost, *tried, *untried]
        except (sqlite3.Error, OSError) as error:
            logger.error("%s: cannot use the spool %s: %s", self._name, self._spool.folder, error)
            return []

    def repeat(self, send: Send, deadline: Deadline) -> None:
        with self._turn(deadline) as worker:
            if worker:
                worker.repeat(send, deadline)

    def drain(self, deadline: Deadline) -> str | None:
        """Sends until nothing is pending. Returns what kept it from that, or a rejection."""
        if self not in _unfinished:
            return None
        rejections = self._rejections
        try:
            with self._turn(deadline) as worker:
                if worker:
                    worker.hurry()
                    worker.run(deadline)
                if not self._has_finished():
                    left = self._spool.count_pending(own=True)
                    return f"{left} pending: {self._worker.problem or 'no time was left to send'}"
        except (sqlite3.Error, OSError) as error:
            return f"cannot use the spool: {error}"
        rejections = self._rejections - rejections
        return f"{rejections} rejected: {self._last_rejection}" if rejections else None

    def close(self, deadline: Deadline) -> None:
        if problem := self.drain(deadline):
            remedy = f"Send them with: plurai sync {self._spool.folder}"
            logger.warning(
                "%s: closed with trials undelivered: %s. %s",
                self._name,
                problem.rstrip("."),
                "They are lost, as the spool cannot be used" if self._spool.in_memory else remedy,
            )
        _unfinished.discard(self)
        self._spool.close()

    def _has_finished(self) -> bool:
        # In a transaction, so that no thread adds a trial between the two steps.
        with self._spool.transaction():
            if self._spool.count_pending(own=True, most=1):
                return False
            _unfinished.discard(self)
            return True

    def _store(self, trial: PendingTrial, *, link: bool) -> str:
        # The program may have loaded a key since the sink was built.
        self._redactor.add_secrets(secrets_in(os.environ))
        start, redacted = trial.start, self._redactor.json
        fingerprint = _fingerprint(trial)
        events = [redacted(event) for event in trial.events]
        try:
            with self._spool.transaction():
                known = self._spool.find(start.trace_id, trial.salt)
                if known and known.fingerprint != fingerprint:
                    start = _with_own_id(start, fingerprint)
                    known = self._spool.find(start.trace_id, trial.salt)
                if link and known and _is_linked(known, start, trial.salt):
                    return start.trace_id
                if not self._spool.has_room():
                    self._spool.count_losses(1)
                    return self._lose(start, full_spool_message(self._spool))
                self._spool.put(
                    events,
                    keep_progress=link,
                    trace_id=start.trace_id,
                    salt=trial.salt,
                    fingerprint=fingerprint,
                    maybe_sent=start.maybe_sent,
                    sink_state=to_json(start.state),
                    experiment=to_json(start.experiment),
                    start=redacted(replace(start, experiment=None, state=None)),
                    result=redacted(trial.result),
                    metrics=redacted(list(trial.metrics)),
                )
                self._added += 1
                _unfinished.add(self)
        except (sqlite3.Error, OSError) as error:
            return self._lose(start, f"cannot write to the spool {self._spool.folder}: {error}")
        return start.trace_id

    def _lose(self, start: TrialStart, reason: str) -> str:
        receipt = Receipt(trace_id=start.trace_id, outcome="rejected", reason=reason)
        self._lost.append(replace(receipt, maybe_sent=False))
        self._log_rejections([receipt])
        return start.trace_id

    def _untried(self, tried: Sequence[Receipt], added: int, *, busy: bool) -> list[Receipt]:
        """Receipts that say why the other pending trials were not sent in this flush."""
        like = next((each for each in tried if each.outcome in ("retry", "stopped")), None)
        if busy or (like is None and self._worker.pause_left()):
            why = "an earlier flush is still sending" if busy else "the platform asked for a pause"
            like = Receipt(
                trace_id="", outcome="retry", reason=why, delay=self._worker.pause_left()
            )
        answered, now = {receipt.trace_id for receipt in tried}, time.time()
        waiting = self._spool.newest_pending(max(added, _MOST_UNTRIED_RECEIPTS))
        return [
            Receipt(
                trace_id=trace_id,
                outcome=like.outcome if like else "accepted",
                reason=like.reason if like else "waiting for the platform",
                delay=like.delay if like else max(due - now, 0.0),
                maybe_sent=bool(maybe_sent),
            )
            for trace_id, due, maybe_sent in waiting
            if trace_id not in answered
        ]

    @contextmanager
    def _turn(self, deadline: Deadline) -> Iterator[DeliveryWorker | None]:
        """The worker for this thread alone, or None if another keeps it past the deadline."""
        if not self._sending.acquire(timeout=seconds_until(deadline.at)):
            yield None
            return
        try:
            yield self._worker
        finally:
            self._sending.release()

    def _log_rejections(self, receipts: Sequence[Receipt]) -> None:
        for receipt in receipts:
            if receipt.outcome == "rejected":
                self._rejections += 1
                self._last_rejection = receipt.reason
                message = "%s: trace %s was rejected: %s"
                logger.error(message, self._name, receipt.trace_id, receipt.reason)

    def _place(self) -> str:
        return "memory" if self._spool.in_memory else str(self._spool.folder)


def _pending(trial: FinishedTrial, salt: str = "") -> PendingTrial:
    """A program may have built or changed the trial itself, so it can hold any value."""
    events = events_from_json(to_jsonable(event) for event in trial.events)
    result = TrialResult.from_json(to_jsonable(trial.result))
    start = clean_start(trial.start)
    return PendingTrial(
        start=start, events=events, result=result, metrics=rollup(events, result), salt=salt
    )


def clean_start(start: TrialStart) -> TrialStart:
    item = start.item and DatasetItem(**to_jsonable(start.item))
    return replace(start, item=item, tags=to_jsonable(start.tags))


def _fingerprint(trial: PendingTrial) -> str:
    """Tells two conversations with one id apart. It is the same for one that is handed in again."""
    return hashlib.sha256(dumps([trial.start.started_at, trial.events])).hexdigest()[:32]


def _with_own_id(start: TrialStart, fingerprint: str) -> TrialStart:
    derived_thread = start.thread_id.replace("-", "") == start.trace_id
    trace_id = stable_id(start.trace_id, fingerprint)
    return replace(start, trace_id=trace_id, thread_id="" if derived_thread else start.thread_id)


def _is_linked(known: KnownTrace, start: TrialStart, salt: str) -> bool:
    """A salted trace is a copy that was made for one experiment, and can join no other."""
    joined = start.experiment is None or bool(salt) or known.experiment == to_json(start.experiment)
    return joined and known.state != "rejected"


_unfinished: set[SpooledDelivery] = set()
"""Those with trials that may be pending. It also keeps a sink alive that was never closed."""


@atexit.register
def _close_unfinished() -> None:
    deadline = Deadline(EXIT_SECONDS, retry=False)
    for delivery in list(_unfinished):
        delivery.close(deadline if delivery._send_at_exit else Deadline(0))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
