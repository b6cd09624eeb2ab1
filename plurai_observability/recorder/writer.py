"""Takes records from the application's threads, and writes them to the spool in batches."""

import os
import sqlite3
import threading
import time
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from plurai_observability.bridge.delivery.spool_queue import full_spool_message
from plurai_observability.bridge.trace.reading import SCORE_OF
from plurai_observability.recorder.problems import ProblemLog
from plurai_observability.recorder.settings_files import SettingsFiles
from plurai_observability.records.credentials import secrets_in
from plurai_observability.records.events import Event
from plurai_observability.records.metrics import RollupMetric
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import TrialResult, TrialStart, stable_id
from plurai_observability.store.spool import Spool


class Scoring(NamedTuple):
    """A score. It joins its trace, unless that has left the spool, and then gets one of its own."""

    start: TrialStart
    score: RollupMetric
    scores: list[RollupMetric]
    """All of the conversation's so far. Empty where they are not known."""
    at: float


Record = TrialStart | Event | Scoring | TrialResult

WRITE_SECONDS = 0.05
_BATCH_RECORDS = 500
_SLOWED_FROM = 2_000
"""With more records than this in memory, the application waits for the disk to catch up."""
_REFUSED_FROM = 50_000
"""Reached only while the disk fails. New conversations are then refused, to bound the memory."""
_STALLED_SECONDS = 2.0


class SpoolWriter:
    """Redacts, encodes and stores records away from the application's threads.

    Records are written in the order they were put, and stay in memory until they are committed.
    """

    def __init__(self, spool: Spool, redactor: Redactor, problems: ProblemLog) -> None:
        self._spool = spool
        self._redactor = redactor
        self._problems = problems
        self.records: deque[tuple[str, Record]] = deque()
        """Each with its trace id. Any thread may append."""
        self.keys: set[str] = set()
        """Those that the application has sent to its models. Any thread may add one."""
        self.writing = threading.RLock()
        self._woken = threading.Event()
        self._caught_up = threading.Event()
        self._written_at = time.monotonic()
        self._environment: dict[str, str] = {}
        self._settings_files = SettingsFiles()
        self._stopped = False
        self._lost = 0

    def accepts_conversation(self) -> bool:
        if len(self.records) < _REFUSED_FROM:
            return True
        self._problems.error(
            "The spool %s takes no writes, so new traces are being LOST.", self._spool.folder
        )
        return False

    def keep_pace(self) -> None:
        """Holds back an application that records faster than a working disk can write."""
        if len(self.records) > _SLOWED_FROM and (
            time.monotonic() - self._written_at < _STALLED_SECONDS
        ):
            self._caught_up.clear()
            self._woken.set()
            self._caught_up.wait(WRITE_SECONDS)

    def run(self) -> None:
        while not self._stopped:
            if self._woken.wait(WRITE_SECONDS):
                self._woken.clear()
            self.write()

    def stop(self) -> None:
        self._stopped = True
        self._woken.set()

    def write(self) -> bool:
        """Stores all that was put before this call. False if the spool cannot be written now."""
        with self.writing:
            try:
                left = len(self.records)
                if left:
                    self._learn_new_secrets()
                while left > 0:
                    left -= self._write_batch(min(left, _BATCH_RECORDS))
                    self._written_at = time.monotonic()
            except (sqlite3.Error, OSError) as error:
                message = "Cannot write to the spool %s: %s. Traces wait in memory meanwhile."
                self._problems.error(message, self._spool.folder, error)
                return False
            self._written_at = time.monotonic()
        self._caught_up.set()
        return True

    def _learn_new_secrets(self) -> None:
        """The application may load a key at any time."""
        self._redactor.add_secrets(self.keys.copy() | self._settings_files.new_secrets())
        if (environment := os.environ.copy()) != self._environment:
            self._environment = environment
            self._redactor.add_secrets(secrets_in(environment))

    def _write_batch(self, count: int) -> int:
        batch = [self.records[position] for position in range(count)]
        encoded = [self._encode(record) for _, record in batch]
        spool, lost, unmeasured = self._spool, 0, 0
        with spool.transaction():
            has_room = spool.has_room()
            for (trace_id, record), text in zip(batch, encoded, strict=True):
                if unmeasured > spool.limit / 100:
                    has_room, unmeasured = spool.has_room(), 0
                unmeasured += len(text or "")
                if text is None:
                    continue
                # Ends and scores are small, and are written even past the limit.
                if isinstance(record, TrialResult):
                    spool.end_conversation(trace_id, text)
                elif isinstance(record, Scoring):
                    if not (record.scores and spool.set_metrics(trace_id, text)):
                        lost += not (has_room and self._write_alone(record))
                elif not has_room:
                    lost += isinstance(record, TrialStart) or spool.cut_short(trace_id)
                elif isinstance(record, TrialStart):
                    spool.begin_conversation(trace_id, text)
                else:
                    spool.add_event(trace_id, text)
            if lost:
                spool.count_losses(lost)
        for _ in batch:
            self.records.popleft()
        if lost:
            self._lost += lost
            message = "Tracing: %s. Lost or cut short so far: %d."
            self._problems.error(message, full_spool_message(spool), self._lost)
        return count

    def _write_alone(self, late: Scoring) -> bool:
        trace_id = os.urandom(16).hex()
        own_trace = replace(
            late.start,
            scenario_id="score",
            trace_id=trace_id,
            tags=[*late.start.tags, f"{SCORE_OF}{late.start.trace_id}"],
            started_at=late.at,
        )
        result = TrialResult(status="not_measured", ended_at=late.at)
        alone = late._replace(scores=[late.score])
        start, scores, end = self._encode(own_trace), self._encode(alone), self._encode(result)
        if not (start and scores and end):
            return False
        self._spool.begin_conversation(trace_id, start)
        self._spool.set_metrics(trace_id, scores)
        self._spool.end_conversation(trace_id, end)
        return True

    def _with_clean_names(self, start: TrialStart) -> TrialStart:
        """The redactor leaves ids alone, but these two are the application's own text.

        A thread's id becomes a digest, so that different threads stay apart.
        """
        thread_id = start.thread_id
        if self._redactor.text(thread_id) != thread_id:
            thread_id = stable_id(thread_id)
        name = self._redactor.text(start.scenario_id)
        return replace(start, scenario_id=name, thread_id=thread_id)

    def _encode(self, record: Record) -> str | None:
        try:
            if isinstance(record, Scoring):
                return self._redactor.json(record.scores)
            if isinstance(record, TrialStart):
                record = self._with_clean_names(record)
            return self._redactor.json(record)
        except Exception:
            self._problems.exception("A part of a conversation could not be recorded.")
            return None
