"""A recorder's two threads: one writes the spool, and one sends from it."""

import atexit
import logging
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from typing import Any

from plurai_observability.bridge.deadlines import Deadline, seconds_until
from plurai_observability.bridge.delivery.queue import upload_of
from plurai_observability.bridge.delivery.spool_queue import SpoolQueue, open_spool
from plurai_observability.bridge.delivery.spooled import EXIT_SECONDS
from plurai_observability.bridge.delivery.worker import DeliveryWorker
from plurai_observability.bridge.protocol import ObservabilitySink, PendingTrial, Receipt, sink_name
from plurai_observability.bridge.sink.factory import create_observability_sink
from plurai_observability.recorder.problems import ProblemLog
from plurai_observability.recorder.writer import Record, SpoolWriter
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import TrialStart
from plurai_observability.settings.settings import Settings, SpoolSettings

STOPPED_SECONDS = 60.0
"""How long the sender rests after a refused key or a bug. A key can be made valid again."""
_FLUSH_POLL_SECONDS = 0.02
_FORK_WAIT_SECONDS = 5.0
_MOST_KEYS = 200


class BackgroundDelivery:
    """Gets a recorder's records to the spool, and the spool's traces to the sink.

    It is in one of three states.

    - Running: both threads are at work. The sender also takes traces that others have left.
    - Forked: this is a child, which has no threads until it first records.
    - Closed: the threads have ended. A late record is written at once, for another process to send.

    What must stay true:

    - The application's threads never touch the network, and nothing is raised into them.
    - A forked child starts with no records in memory and no connection of its parent's.
    """

    def __init__(
        self,
        sink: ObservabilitySink[Any],
        built_from: Settings | None,
        spool_settings: SpoolSettings,
        redactor: Redactor,
    ) -> None:
        """`built_from` is given for a sink that is ours to close, and to build again in a child."""
        self._sink = sink
        self._built_from = built_from
        self._name = sink_name(sink)
        self._spool = open_spool(sink, spool_settings)
        self._redactor = redactor
        self._closed = False
        self.problems = ProblemLog()
        self._reset()
        _open_deliveries.add(self)
        self._start()

    def begin(self, start: TrialStart) -> bool:
        """Returns False if the conversation cannot be recorded."""
        if accepted := self._writer.accepts_conversation():
            self.put(start.trace_id, start)
        return accepted

    def put(self, trace_id: str, record: Record) -> None:
        self._writer.records.append((trace_id, record))
        if self._closed:
            self._writer.write()
        elif self._sender is None:
            self._start()
        else:
            self._writer.keep_pace()

    def put_at_once(self, trace_id: str, record: Record) -> None:
        """Takes no lock, so the garbage collector may call it."""
        self._writer.records.append((trace_id, record))

    def note_key(self, key: str) -> None:
        # Bounded, because a service whose users bring their own keys sees ever more of them.
        if len(self._writer.keys) < _MOST_KEYS:
            self._writer.keys.add(key)

    def flush(self, timeout: float) -> bool:
        deadline = Deadline(timeout)
        if not self._writer.write():
            return False
        self._start()
        self._worker.hurry()
        self._is_stopped = False
        try:
            through = self._spool.last_id()
            while waiting := self._spool.count_pending(own=False, through=through, most=1):
                if self._closed or self._is_stopped or not deadline.left():
                    break
                self._deadline.wake()
                deadline.sleep(_FLUSH_POLL_SECONDS)
        except (sqlite3.Error, OSError):
            return False
        return not waiting

    def close(self, timeout: float, *, retry: bool = True) -> None:
        if self._closed:
            return
        self._closed = True
        _open_deliveries.discard(self)
        self._writer.stop()
        self._writer.write()
        if self._sender is None:
            return
        try:
            self._spool.end_own_conversations()
            # A busy server's other workers would otherwise keep this one from ever finishing.
            through = self._queue.through = self._spool.last_id()
            self._worker.hurry()
            self._deadline.finish_within(timeout, retry=retry)
            if self._sender.ident:
                self._sender.join(self._deadline.left())
            if left := self._spool.count_pending(own=False, through=through):
                self._say_what_is_left(left)
        except (sqlite3.Error, OSError) as error:
            self.problems.error("Cannot use the spool %s: %s", self._spool.folder, error)
        finally:
            self._deadline.finish_within(0)
            self._spool.close()
            if self._built_from:
                with suppress(Exception):
                    self._sink.close(0)

    def _reset(self) -> None:
        self._writer = SpoolWriter(self._spool, self._redactor, self.problems)
        self._queue = SpoolQueue(self._spool)
        self._worker = DeliveryWorker(self._queue, self._upload, self._report)
        self._deadline = Deadline()
        self._sender: threading.Thread | None = None
        self._starting = threading.Lock()
        self._loading = threading.Lock()
        self._loaded_by = 0.0
        self._has_uploaded = self._sink_is_parents = self._is_stopped = False

    def _start(self) -> None:
        with self._starting:
            if self._sender or self._closed:
                return
            self._sender = _thread(self._send, "plurai-sender")
            try:
                _thread(self._writer.run, "plurai-spool-writer").start()
                self._sender.start()
            except RuntimeError as error:
                # With no threads, each record is written at once, and waits for another process.
                self._closed = True
                self._writer.write()
                self.problems.error("Tracing cannot start its threads: %s", error)
        if multiprocessing := sys.modules.get("multiprocessing.util"):
            # Its children leave through os._exit, which runs only its own finalizers.
            def close_with_child(_: object) -> None:
                multiprocessing.Finalize(None, _close_all, exitpriority=0)

            close_with_child(self)
            # A child that imported the application before it began its task has dropped that one.
            multiprocessing.register_after_fork(self, close_with_child)

    def _send(self) -> None:
        with suppress(sqlite3.Error, OSError):
            if others := self._spool.count_for_other_destinations():
                self.problems.warning(
                    "%s holds %d traces that were recorded with other settings. To send them to "
                    "%s, run: plurai sync %s",
                    *(self._spool.folder, others, self._name, self._spool.folder),
                )
        while self._deadline.left():
            self._is_stopped, pause = False, STOPPED_SECONDS
            try:
                self._worker.run(self._deadline)
            except Exception:
                self.problems.exception("Traces could not be sent from the spool.")
                pause = 1.0
            if self._deadline.finishing:
                return
            self._is_stopped = True
            self._deadline.sleep(pause)

    def _upload(self, trials: Sequence[PendingTrial], timeout: float) -> Sequence[Receipt]:
        if self._has_uploaded:
            return upload_of(self._sink)(trials, timeout)
        self._loaded_by = time.monotonic() + _FORK_WAIT_SECONDS
        with self._loading:
            if self._sink_is_parents and self._built_from:
                # The old one is kept, because collecting it could shut the parent's connections.
                _parents_sinks.append(self._sink)
                self._sink = create_observability_sink(self._built_from)
            self._has_uploaded = True
            return upload_of(self._sink)(trials, timeout)

    def _report(self, receipts: Sequence[Receipt]) -> None:
        for receipt in receipts:
            if receipt.note:
                self.problems.once(logging.WARNING, f"{self._name}: {receipt.note}")
            if receipt.outcome == "retry":
                message = "%s: traces are not delivered yet, and wait in %s: %s"
                self.problems.warning(message, self._name, self._spool.folder, receipt.reason)
            elif receipt.outcome == "stopped":
                text = f"{self._name}: traces wait in {self._spool.folder}: {receipt.reason}"
                self.problems.once(logging.ERROR, text)
            elif receipt.outcome == "rejected":
                message = "%s: trace %s was rejected, and stays in the spool for plurai sync: %s"
                self.problems.error(message, self._name, receipt.trace_id, receipt.reason)

    def _say_what_is_left(self, count: int) -> None:
        remedy = f"The next process sends them, or: plurai sync {self._spool.folder}"
        if self._spool.in_memory:
            remedy = "They are LOST, because the spool cannot be used."
        self.problems.warning("%s: %d traces are not delivered. %s", self._name, count, remedy)

    def _before_fork(self) -> None:
        # The first upload imports the sink's libraries. A child that was forked in the middle of
        # an import would wait for ever on that module's lock.
        if self._loading.acquire(timeout=seconds_until(self._loaded_by)):
            self._loading.release()
        self._writer.writing.acquire()
        self._writer.write()


def _thread(work: Callable[[], None], name: str) -> threading.Thread:
    """In a context of its own, so that its requests belong to no turn."""
    return threading.Thread(target=Context().run, args=(work,), name=name, daemon=True)


_open_deliveries: set[BackgroundDelivery] = set()
_parents_sinks: list[object] = []
_forking = threading.local()


@atexit.register
def _close_all() -> None:
    deadline = Deadline(EXIT_SECONDS)
    for delivery in list(_open_deliveries):
        delivery.close(deadline.left(), retry=False)


def _before_fork() -> None:
    _forking.held = []
    for delivery in sorted(_open_deliveries, key=id):
        delivery._before_fork()
        _forking.held.append(delivery)


def _after_fork_in_parent() -> None:
    for delivery in _forking.held:
        delivery._writer.writing.release()


def _after_fork_in_child() -> None:
    for delivery in _open_deliveries:
        delivery._reset()
        delivery._sink_is_parents = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
