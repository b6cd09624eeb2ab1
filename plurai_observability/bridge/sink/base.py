"""The sink protocol, written once over the hooks that a platform's sink supplies."""

import json
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any, Self, TypeVar

from plurai_observability.bridge.deadlines import Deadline, call_by, seconds_until
from plurai_observability.bridge.delivery.datasets import numbered, view_of
from plurai_observability.bridge.delivery.queue import Uploader
from plurai_observability.bridge.delivery.spool_queue import open_spool
from plurai_observability.bridge.delivery.spooled import SpooledDelivery, clean_start
from plurai_observability.bridge.delivery.worker import SendResult
from plurai_observability.bridge.errors import SendError
from plurai_observability.bridge.protocol import (
    DatasetSync,
    HoldsTrial,
    Outcome,
    PendingTrial,
    Receipt,
    RunView,
)
from plurai_observability.bridge.sink.hooks import Config, SinkHooks
from plurai_observability.bridge.sink.http import HttpClient
from plurai_observability.bridge.sink.upload import BatchUpload, Growth
from plurai_observability.bridge.trace.cleaning import SMALLEST_CUT, SpanSanitizer
from plurai_observability.bridge.trace.mapping import Mapper, RunContext, cut_item
from plurai_observability.bridge.trace.reading import DatasetRow, Review
from plurai_observability.bridge.trace.types import Experiment, Trace
from plurai_observability.records.events import Event, events_from_json
from plurai_observability.records.metrics import RollupMetric, rollup
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import TrialResult, TrialStart
from plurai_observability.settings.settings import SpoolSettings
from plurai_observability.util.errors import UsageError, missing_extra
from plurai_observability.util.json import to_json, to_jsonable

_RUNS_REMEMBERED = 100
T = TypeVar("T")


class BaseSink(SinkHooks[Config], Uploader):
    """Subclass it, set `config_class`, and write the hooks of `SinkHooks`. It is thread-safe.

    A run folder or a `Recorder` keeps its own trials, and passes them to `upload`. A trial that a
    program gives to `finish_run` goes to the spool, and is sent by `flush`, by `close`, or as the
    process exits. No trial stays in memory.
    """

    def __init__(self, config: Config | None = None) -> None:
        """Makes no request. Without `config`, the settings come from the environment."""
        self.config = self.config_class() if config is None else config
        self.name = self.config.prefix.lower()
        if not all(map(_installed, self.requires)):
            raise missing_extra(type(self).__name__, self.name)
        self.http = HttpClient()
        self.spool_settings = SpoolSettings.read(self.config.variables)
        self._redactor = Redactor(self.config.secrets())
        sanitizer = partial(SpanSanitizer, self._redactor, limit=self.max_value_characters)
        self._sanitizer = sanitizer(record_content=self.config.record_content)
        self._mapper = Mapper(self._sanitizer, self.config.dataset)
        self._mapper_without_content = Mapper(sanitizer(record_content=False), self.config.dataset)
        self._last_growth = Growth()
        self._experiments_by_run: dict[str, dict[str, dict[str, Any]]] = {}
        # These are kept by process id, because a forked child must not use its parent's.
        self._upload_locks: dict[int, threading.Lock] = {}
        self._deliveries: dict[int, SpooledDelivery] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def destination(self) -> str:
        """Tells this project from any other, in a run's ledger. It holds no secret."""
        return to_json([self.name, self.config.identity()])

    @property
    def spooled(self) -> SpooledDelivery:
        """The delivery of the trials that this process hands to this sink."""
        if (delivery := self._deliveries.get(os.getpid())) is None:
            spool = open_spool(self, self.spool_settings)
            made = SpooledDelivery(self.name, spool, self.upload, self._redactor, send_at_exit=True)
            delivery = self._deliveries.setdefault(os.getpid(), made)
        return delivery

    @property
    def can_verify(self) -> bool:
        return type(self).stored_span_ids is not SinkHooks.stored_span_ids

    def prepare_run(self, trial: TrialStart) -> RunContext:
        return self.context_class(clean_start(trial))

    def record(self, context: RunContext, event: Event) -> None:
        if isinstance(event, Event):
            context._events += events_from_json([to_jsonable(event)])

    def finish_run(
        self,
        context: RunContext,
        result: TrialResult,
        metrics: Sequence[RollupMetric] | None = None,
    ) -> None:
        """Without `metrics`, the usual ones are worked out from the events and the result."""
        if metrics is None:
            metrics = rollup(context._events, result)
        trial = PendingTrial(
            start=context._start,
            events=context._events,
            result=TrialResult.from_json(to_jsonable(result)),
            metrics=[RollupMetric(**to_jsonable(metric)) for metric in metrics],
        )
        self.spooled.add(trial)

    def flush(self, timeout: float = 30.0) -> list[Receipt]:
        return self.spooled.flush(timeout)

    def sync_dataset(
        self, run: RunView | Sequence[HoldsTrial], timeout: float = 60.0
    ) -> DatasetSync:
        deadline = Deadline(timeout)
        if isinstance(run, RunView):
            return self._sync(run, deadline.at)
        trials = numbered([result.trial for result in run])
        if not trials:
            return DatasetSync()
        if self.linking == "with_spans":
            # Each trial joined its own run's experiment as it was sent.
            trials = [result.trial for result in run]
        view = view_of(trials)
        synced = self._sync_until_done(view, deadline)
        if synced.problem:
            return synced
        experiments = {} if self.linking == "with_spans" else synced.experiments
        salt = view.run_id if self.linking == "by_copy" else ""
        for trial in trials:
            self.spooled.link(trial, experiments.get(trial.start.set_id), salt)
        if problem := self.spooled.drain(deadline):
            return replace(synced, problem=problem)
        return self._sync_until_done(replace(view, final=True), deadline)

    def close(self, timeout: float = 30.0) -> None:
        """Sends what is pending. Whatever is left after `timeout` stays in the spool."""
        deadline = Deadline(timeout)
        self.spooled.close(deadline)
        with suppress(SendError):
            call_by(max(deadline.at, time.monotonic() + 0.1), self.release)
        self.http._close()

    def upload(self, trials: Sequence[PendingTrial], timeout: float) -> list[Receipt]:
        deadline = time.monotonic() + timeout
        lock = self._upload_locks.setdefault(os.getpid(), threading.Lock())
        if not lock.acquire(timeout=seconds_until(deadline)):
            return [trial.receipt("retry", "an earlier flush is still sending") for trial in trials]
        try:
            return self._upload(trials, deadline)
        finally:
            lock.release()

    def count_stored(self, trials: Sequence[PendingTrial], timeout: float) -> list[tuple[int, int]]:
        """How many of each trial's spans the platform shows, and how many the trial has."""
        traces = [self._mapper.trace(trial) for trial in trials]
        for trial, trace in zip(trials, traces, strict=True):
            trace.state = dict((trial.start.state or {}).get("sink", {}))
        try:
            found = call_by(time.monotonic() + timeout, lambda: set(self.stored_span_ids(traces)))
        except SendError as error:
            raise SendError(
                self._explain(error), error.kind, retry_after=error.retry_after
            ) from None
        return [(sum(s.id in found for s in trace.spans), len(trace.spans)) for trace in traces]

    def check(self, timeout: float = 10.0) -> str | None:
        """What is wrong, or None when the endpoint accepts the credentials."""
        try:
            call_by(time.monotonic() + timeout, self.probe)
        except SendError as error:
            return self._explain(error)
        return None

    def read_trace(self, trace_id: str, timeout: float = 60.0) -> list[dict[str, Any]]:
        """The platform's own records of a trace. Raises ValueError when it cannot be read."""
        return self._read(f"trace {trace_id!r}", partial(self.fetch_trace, trace_id), timeout)

    def find_traces(
        self, since: float | None, tags: Sequence[str], limit: int, timeout: float = 60.0
    ) -> list[str]:
        """Ids for `read_trace`, newest first. `since` is in seconds since the epoch."""
        search = partial(self.search_traces, since, tags, limit)
        return self._read("the list of traces", search, timeout)

    def read_reviews(self, trace_id: str, timeout: float = 60.0) -> list[Review]:
        fetch = partial(self.fetch_reviews, trace_id)
        return self._read(f"the reviews of trace {trace_id!r}", fetch, timeout)

    def read_dataset(self, name: str, timeout: float = 60.0) -> list[DatasetRow]:
        rows = self._read(f"dataset {name!r}", partial(self.fetch_dataset, name), timeout)
        if rows is None:
            raise UsageError(f"{self.name} has no dataset named {name!r}.")
        return rows

    def _read(self, what: str, hook: Callable[[], T], timeout: float) -> T:
        try:
            return call_by(time.monotonic() + timeout, hook)
        except SendError as error:
            raise UsageError(
                f"{self.name}: {what} cannot be read: {self._explain(error)}"
            ) from None

    def _upload(self, trials: Sequence[PendingTrial], deadline: float) -> list[Receipt]:
        if self.linking == "with_spans" and (failed := self._join_experiments(trials, deadline)):
            outcome: Outcome = "stopped" if failed.stopped else "retry"
            return [trial.receipt(outcome, failed.problem, failed.delay) for trial in trials]
        receipts: dict[PendingTrial, Receipt] = {}
        traces: dict[PendingTrial, Trace] = {}
        for trial in trials:
            mapper = self._mapper if trial.record_content else self._mapper_without_content
            try:
                traces[trial] = mapper.trace(trial)
            except Exception as error:
                reason = self._sanitizer.reason(f"the trial's records are malformed: {error!r}")
                receipts[trial] = trial.receipt("rejected", reason)
        batch = BatchUpload(self, list(traces.items()), deadline, self._explain, self._last_growth)
        receipts.update(zip(traces, batch.run(), strict=True))
        self._last_growth = batch.last_growth
        return [receipts[trial] for trial in trials]

    def _join_experiments(
        self, trials: Sequence[PendingTrial], deadline: float
    ) -> DatasetSync | None:
        """Gives each trial that lacks one its run's experiment. Returns the sync that failed."""
        for trial in trials:
            start = trial.start
            if start.item and start.experiment is None:
                mapper = self._mapper if trial.record_content else self._mapper_without_content
                synced = self._sync_remembering(view_of([trial]), deadline, mapper)
                if synced.problem:
                    return synced
                trial.start = replace(start, experiment=synced.experiments[start.item.set_id])
        return None

    def _sync_until_done(self, run: RunView, deadline: Deadline) -> DatasetSync:
        latest = DatasetSync(problem="no time was left to send")

        def sync(timeout: float) -> SendResult:
            nonlocal latest
            latest = self._sync_remembering(run, time.monotonic() + timeout)
            return SendResult.of_sync(latest)

        self.spooled.repeat(sync, deadline)
        return latest

    def _sync_remembering(
        self, run: RunView, deadline: float, mapper: Mapper | None = None
    ) -> DatasetSync:
        """For a run with no folder, whose experiments' ids only this sink can keep."""
        known = self._experiments_by_run
        synced = self._sync(replace(run, experiments=known.get(run.run_id, {})), deadline, mapper)
        known[run.run_id] = synced.experiments
        if len(known) > _RUNS_REMEMBERED:
            known.pop(next(iter(known)), None)
        return synced

    def _sync(self, run: RunView, deadline: float, mapper: Mapper | None = None) -> DatasetSync:
        synced = DatasetSync(experiments=dict(run.experiments))
        for set_id, experiment in (mapper or self._mapper).experiments(run).items():
            try:
                if url := self._sync_cutting(experiment, deadline):
                    synced.urls[set_id] = url
            except SendError as error:
                synced.problem = f"dataset {experiment.dataset!r}: {self._explain(error)}"
                synced.delay = error.retry_after
                synced.stopped = error.stops_delivery or error.kind in ("refused", "too_large")
                break
            finally:
                # A copy, because a hook that overran may still be changing it.
                synced.experiments[set_id] = json.loads(to_json(experiment.state))
        return synced

    def _sync_cutting(self, experiment: Experiment, deadline: float) -> str | None:
        """Syncs one experiment, and cuts its items for as long as they are too large."""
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

    def _explain(self, error: SendError) -> str:
        """The error as one redacted line, with the setting to check if one may be at fault."""
        reason = self._sanitizer.reason(str(error)).rstrip(". ")
        if error.kind == "unauthorized":
            return f"{reason}. Check {self.config.credential_variables()}."
        wrong_place = error.status is not None and (
            error.status < 400 or error.status in (404, 405)
        )
        if error.kind == "outage" and (wrong_place or error.unreachable):
            return f"{reason}. Check {self.config.variable_of('endpoint')}."
        return reason


def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False
