"""Builds sinks for a platform, delivers to it, and checks what it holds."""

import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from plurai_observability.bridge import deadlines
from plurai_observability.bridge.delivery import worker
from plurai_observability.bridge.delivery.queue import destination_of
from plurai_observability.bridge.delivery.run import Delivery
from plurai_observability.bridge.delivery.sending import sender_for
from plurai_observability.bridge.sink.factory import create_observability_sink
from plurai_observability.records.trials import TrialResult, TrialStart
from plurai_observability.settings.settings import SpoolSettings
from plurai_observability.store.ledger import DatasetState, Ledger
from plurai_observability.store.reader import RunStore
from plurai_observability.testing.samples import new_run_id, sample_trial, write_run

PATIENCE = 240
SAMPLE_SPANS = 4
SAMPLE_SCORES = {
    "answered": 1,
    "passed": 1,
    "turns": 1,
    "tool_errors": 0,
    "latency_seconds": 0.875,
    "tokens": 1050,
}
_DELIVER = """
import pathlib
from plurai_observability import create_observability_sink
from plurai_observability.bridge.delivery.run import Delivery
sink = create_observability_sink()
vars(sink).update({tuning!r})
Delivery(pathlib.Path({folder!r}), sink).finish({patience})
"""


class Rig:
    def __init__(self, platform, monkeypatch):
        self.platform = platform
        self.server = platform.server
        self.run_id = new_run_id()
        self.set_id = platform.dataset_name("refunds")
        self._monkeypatch = monkeypatch
        self._sinks = []
        monkeypatch.setattr(deadlines, "FIRST_BACKOFF", 0.002)
        monkeypatch.setattr(worker, "POLL_SECONDS", 0.02)
        monkeypatch.setattr(worker, "_LONGEST_BACKOFF_WHILE_AWAITED", 0.05)
        for name, value in platform.environment().items():
            monkeypatch.setenv(name, value)

    def close(self):
        for sink in self._sinks:
            sink.close(0)

    def sink(self, **settings):
        """Built as a user's is. `settings`, such as `project="x"`, hold for the whole test."""
        for field, value in settings.items():
            self._monkeypatch.setenv(f"{self.platform.prefix}__{field.upper()}", value)
        sink = create_observability_sink()
        vars(sink).update(self.platform.tuning)
        self._sinks.append(sink)
        return sink

    def trial(self, scenario_id="late-order", **options):
        run_id = options.pop("run_id", self.run_id)
        return sample_trial(run_id, scenario_id, **{"set_id": self.set_id} | options)

    def trials(self, scenarios, each=1):
        return [self.trial(f"s{s}", trial=n + 1) for s in range(scenarios) for n in range(each)]

    def record_live(self, sink, name, *, tags=(), metrics=(), started_at=None):
        """Sends the sample's turn as a `Recorder` would, and waits until it is delivered."""
        sample = self.trial(started_at=started_at)
        start = TrialStart(
            run_id="",
            set_id="",
            scenario_id=f"chat-{name}",
            thread_id=new_run_id(),
            user_id="user-7",
            tags=list(tags),
            live=True,
            started_at=sample.start.started_at,
        )
        context = sink.prepare_run(start)
        for event in sample.events:
            sink.record(context, event)
        ended = TrialResult(status="not_measured", ended_at=sample.result.ended_at)
        sink.finish_run(context, ended, metrics)
        flush_until_delivered(sink)

    def write(self, trials):
        return write_run(Path(f"run-{new_run_id()}"), trials)

    def begin_as_the_first_release(self, folder):
        """Leaves the ledger as that release did once it had begun to send: with no id scheme."""
        with RunStore(folder) as store:
            sink = self.sink()
            ledger = Ledger(store.connection, destination_of(sink))
            ledger.register(sink.name)
            begun = {item.set_id: {"begun": True} for item in store.items()}
            ledger.write_dataset_state(DatasetState(begun))

    def sync(self, folder, timeout=PATIENCE, **settings):
        """What `plurai sync` does, with a new sink."""
        return Delivery(folder, self.sink(**settings)).finish(timeout)

    def deliver(self, trials, **settings):
        """Writes a run, and delivers all of it. Returns its folder."""
        folder = self.write(trials)
        assert_complete(self.sync(folder, **settings), len(trials))
        return folder

    def sync_in_a_process(self, folder):
        tuning = dict(self.platform.tuning)
        code = _DELIVER.format(tuning=tuning, folder=str(folder), patience=PATIENCE)
        return subprocess.Popen([sys.executable, "-c", code], env=os.environ)

    def fail_spans(self, fault, *, times=None, after=0, when=lambda request: True):
        """Answers requests that carry spans with `fault`. Returns the list of those it met."""
        met, passed = [], []

        def decide(request):
            if not (self.platform.carries_spans(request) and when(request)):
                return None
            failing = len(passed) >= after and (times is None or len(met) < times)
            (met if failing else passed).append(request)
            return fault if failing else None

        self.server.fault = decide
        return met

    def heal(self):
        self.server.fault = lambda request: None

    def everything_stored(self):
        platform = self.platform
        texts = [record.text for record in (*platform.spans(), *platform.items())]
        return "\n".join(texts + [f"{s.name} {s.comment}" for s in platform.scores()])

    def assert_holds_samples(self, count, *, unscored=frozenset()):
        """Every span, score and experiment row of `count` sample trials is there once.

        `unscored` holds the ids of the traces that should have no score.
        """
        platform = self.platform
        spans = [(span.trace_id, span.id) for span in platform.spans()]
        scores = [(score.trace_id, score.name) for score in platform.scores()]
        if platform.exactly_once:
            assert (len(spans), len(scores)) == (len(set(spans)), len(set(scores)))
        traces = Counter(trace for trace, _ in set(spans))
        assert list(traces.values()) == [SAMPLE_SPANS] * count
        scored = traces.keys() - unscored
        assert set(scores) == {(trace, name) for trace in scored for name in SAMPLE_SCORES}
        if platform.has_datasets:
            rows = platform.rows()
            assert sorted(row.trace_id for row in rows) == sorted(traces)
            assert {row.item_id for row in rows} <= {item.id for item in platform.items()}
            for row in rows:
                verdicts = [row.scores.get(name) for name in ("passed", "answered")]
                assert verdicts == [1 if row.trace_id in scored else None] * 2


def send_trial(sink, trial):
    """What `Orchestrator` does with a trial."""
    sender_for(sink, SpoolSettings())(trial)


def flush_until_delivered(sink):
    """A sink that reads its spans back needs more than one flush. Returns the last receipt."""
    deadline = time.monotonic() + PATIENCE
    while (receipt := sink.flush(PATIENCE)[0]).outcome == "accepted":
        assert time.monotonic() < deadline, receipt
        time.sleep(0.02)
    assert receipt.outcome == "delivered", receipt
    return receipt


def assert_complete(report, count):
    outcome = (report.delivered, report.pending, report.rejected, report.dataset_synced)
    assert outcome == (count, 0, 0, True), report


def only(records, **fields):
    (found,) = (r for r in records if all(getattr(r, k) == v for k, v in fields.items()))
    return found
