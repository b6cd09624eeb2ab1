"""Moves a run's trials from its folder to a sink, one step at a time."""

import heapq
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from plurai_observability.bridge.deadlines import batch_size
from plurai_observability.bridge.protocol import DatasetSync, ObservabilitySink, Receipt, RunView
from plurai_observability.bridge.replay import StoredStart, replay
from plurai_observability.records.trials import FinishedTrial
from plurai_observability.store.ledger import SENDING, DatasetState, Entry, Ledger
from plurai_observability.store.reader import RunStore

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
