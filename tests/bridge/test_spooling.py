"""A sink that a program drives itself, and the commands that send a run again."""

import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from plurai.observability import NoOpSink, RollupMetric, TrialResult, TrialStart, TurnEvent
from plurai.testing import MemorySink, SinkConformance
from plurai_observability.bridge import HttpClient, SendError
from plurai_observability.bridge.delivery.queue import replay
from plurai_observability.bridge.delivery.run import Delivery
from plurai_observability.bridge.delivery.spool_sync import sync_spool
from plurai_observability.bridge.protocol import PendingTrial
from plurai_observability.bridge.sink import http
from plurai_observability.store import spool
from tests.bridge.fake_platform import ToyPlatform, ToySink
from tests.sinks.fake_collector import FakeCollector
from tests.sinks.fake_server import Reply
from tests.sinks.rig import PATIENCE, SAMPLE_SPANS, Rig, assert_complete
from tests.support import REPOSITORY

SPOOL = Path("runs/spool")
KINDS = {
    "never": {"repeats": "ignored"},
    "sample": {"repeats": "doubled", "read_back": "sample", "settle_seconds": 0.1},
    "always": {"repeats": "ignored", "read_back": "always", "settle_seconds": 0.1},
}


@pytest.fixture
def rig(request, monkeypatch, install_sink):
    install_sink("toy", "toy_sink:ToySink", "from tests.bridge.fake_platform import ToySink")
    with ToyPlatform(**{"settle_seconds": 0.1} | KINDS[getattr(request, "param", "never")]) as toy:
        toy.lag = 0
        rig = Rig(toy, monkeypatch)
        yield rig
        rig.close()


def converse(sink, text, status="passed", metrics=(), **names):
    start = TrialStart(run_id="app", set_id="desk", scenario_id="chat", started_at=1e9, **names)
    context = sink.prepare_run(start)
    sink.record(context, TurnEvent(index=1, user=text))
    sink.finish_run(context, TrialResult(status=status, ended_at=1e9), list(metrics))


def traces(rig):
    return {span.trace_id for span in rig.platform.spans()}


def requests_to(rig, path):
    return [request for request in rig.server.requests if request.path == path]


def test_conversations_with_the_same_names_get_ids_of_their_own(rig):
    receipts = []
    for restart in range(2):
        with rig.sink() as sink:
            for number in range(3):
                converse(sink, f"{restart} {number}")
            converse(sink, "in a thread", thread_id=f"t{restart}")
            receipts += sink.flush(PATIENCE)
    assert len(traces(rig)) == 8 and {receipt.trace_id for receipt in receipts} == traces(rig)
    with rig.sink() as sink:
        converse(sink, "1 2")
    assert len(traces(rig)) == 8, "the same conversation, handed in again, keeps its id"


def test_a_callers_metrics_are_kept_on_an_unscored_trace(rig):
    with rig.sink() as sink:
        converse(sink, "hello", "not_measured", [RollupMetric("thumbs", 1)])
    assert [(score.name, score.value) for score in rig.platform.scores()] == [("thumbs", 1)]


def test_what_close_could_not_deliver_is_sent_by_sync(rig, caplog):
    rig.server.fault = lambda request: Reply(503)
    sink = rig.sink()
    for trial in rig.trials(60):
        replay(sink, trial)
    assert [receipt.outcome for receipt in sink.flush(PATIENCE)] == ["retry"] * 60
    sink.close(0)
    assert f"plurai sync {SPOOL.absolute()}" in caplog.text
    rig.heal()
    assert sync_spool(SPOOL, rig.sink(), PATIENCE).delivered == 60
    assert sync_spool(SPOOL, rig.sink(), PATIENCE).delivered == 0
    assert len(rig.platform.spans()) == 60 * SAMPLE_SPANS


def test_an_exit_without_flush_or_close_still_sends():
    code = """
from plurai.observability import create_observability_sink
from plurai_observability.bridge.delivery.queue import replay
from plurai_observability.testing.samples import sample_trial
replay(create_observability_sink(), sample_trial("r1"))
"""
    with FakeCollector() as collector:
        subprocess.run([sys.executable, "-c", code], env=os.environ | collector.environment())
    assert len(collector.spans()) == SAMPLE_SPANS


def test_of_delivered_traces_only_a_bounded_list_of_ids_stays(rig, monkeypatch):
    monkeypatch.setattr(spool, "REMEMBERED_TRACES", 10)
    with rig.sink() as sink:
        for number in range(200):
            converse(sink, "CONTENT", thread_id=str(number))
    with closing(sqlite3.connect(SPOOL / spool.FILE_NAME)) as connection:
        assert connection.execute("SELECT count(*) FROM traces").fetchone() == (10,)
    assert b"CONTENT" not in (SPOOL / spool.FILE_NAME).read_bytes()


def test_a_full_spool_rejects_the_trace_in_its_receipt(rig, monkeypatch):
    monkeypatch.setenv("PLURAI__SPOOL_LIMIT_MB", "0.1")
    sink = rig.sink()
    converse(sink, "word " * 40_000)
    converse(sink, "one too many")
    lost, kept = sink.flush(PATIENCE)
    assert (lost.outcome, kept.outcome) == ("rejected", "delivered") and "0.1 MB" in lost.reason


def test_a_bug_in_a_hook_is_shown_once_with_its_line(rig):
    calls = []

    def send_spans(spans):
        calls.append(spans)
        return spans[0].nmae

    sink = rig.sink()
    sink.send_spans = send_spans
    report = Delivery(rig.write(rig.trials(3)), sink).finish(PATIENCE)
    line = send_spans.__code__.co_firstlineno + 2
    assert f"bug in send_spans (test_spooling.py, line {line}): AttributeError" in report.problem
    assert (len(calls), report.pending) == (1, 3)


def test_the_endpoint_is_named_when_nothing_listens(rig):
    assert rig.sink(endpoint="http://127.0.0.1:9").check().endswith("Check TOY__ENDPOINT.")


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_an_answer_past_the_limit_is_refused(rig, monkeypatch, encoding):
    monkeypatch.setattr(http, "LARGEST_ANSWER", 1_000_000)
    pack = gzip.compress if encoding == "gzip" else bytes
    headers, client = {"content-encoding": encoding}, HttpClient()
    rig.server.fault = lambda request: Reply(200, pack(b"[1]"), headers)
    assert client.json("GET", rig.server.url) == [1]
    rig.server.fault = lambda request: Reply(200, pack(b" " * 1_000_001), headers)
    with pytest.raises(SendError, match="over the limit of 1 MB"):
        client.json("GET", rig.server.url)
    client._close()


def test_every_sink_works_in_a_with():
    with NoOpSink() as nothing, MemorySink() as memory:
        assert nothing.flush() == []
    assert memory.closed


def test_a_sink_that_discards_everything_fails_conformance(rig, tmp_path):
    class Fixtures:
        def getfixturevalue(self, name):
            return lambda trace_id: rig.platform.spans()

    sink = rig.sink()
    sink.send_spans = lambda spans: None
    with pytest.raises(AssertionError, match="the platform lacks"):
        SinkConformance().test_the_platform_holds_what_was_delivered(sink, tmp_path, Fixtures())


@pytest.mark.parametrize("rig", ["always"], indirect=True)
def test_steady_traffic_does_not_keep_a_lost_trace_waiting(rig):
    sink, (lost, fresh) = rig.sink(), rig.trials(2)
    sink.settle_seconds = 600
    lost.start.maybe_sent, lost.start.state = True, {"sent_at": time.time() - 3600}

    def upload(trial):
        return sink.upload([PendingTrial(**vars(trial), metrics=[])], PATIENCE)[0]

    fresh.start.maybe_sent, fresh.start.state = True, upload(fresh).state
    assert upload(fresh).outcome == "delivered"
    upload(lost)
    assert len(traces(rig)) == 2


@pytest.mark.parametrize("rig", ["sample"], indirect=True)
class TestSampling:
    def test_three_traces_vouch_for_their_batch(self, rig):
        rig.deliver(rig.trials(20))
        assert [len(request.json) for request in requests_to(rig, "/search")] == [3]

    def test_a_batch_that_was_acknowledged_and_dropped_is_sent_again(self, rig):
        rig.fail_spans(Reply(200, {}), times=1)
        rig.deliver(rig.trials(20))
        rig.assert_holds_samples(20)


@pytest.mark.parametrize("rig", KINDS, indirect=True)
class TestSendingAgain:
    def lose(self, rig, lost):
        platform = rig.platform
        platform._spans = [pair for pair in platform._spans if not lost(pair[1])]
        platform._ids = {span.id for span in platform.spans()}
        rig.server.requests.clear()

    def test_verify_sends_only_what_is_missing(self, rig):
        trials = rig.trials(4)
        folder, (whole, part) = rig.deliver(trials), (t.start.trace_id for t in trials[:2])
        self.lose(rig, lambda s: s.trace_id == whole or (s.trace_id, s.kind) == (part, "tool"))
        report = Delivery(folder, rig.sink(), again="verify").finish(PATIENCE)
        assert_complete(report, 4)
        assert (report.verified, report.incomplete, report.problem) == (4, 2, None)
        assert sum(len(r.json) for r in requests_to(rig, "/spans")) == SAMPLE_SPANS + 1
        rig.assert_holds_samples(4)

        rig.server.requests.clear()
        assert Delivery(folder, rig.sink(), again="verify").finish(PATIENCE).incomplete == 0
        assert [request.path for request in rig.server.requests] == ["/search"]
        rig.server.fault = lambda request: Reply(403)
        report = Delivery(folder, rig.sink(), again="verify").finish(PATIENCE)
        assert report.delivered == 4 and report.problem.startswith("--verify did not finish")

    def test_resend_restores_everything_and_doubles_nothing(self, rig):
        trials = rig.trials(3)
        folder = rig.deliver(trials)
        self.lose(rig, lambda span: span.trace_id == trials[0].start.trace_id)
        rig.platform._scores.clear()
        assert_complete(Delivery(folder, rig.sink(), again="resend").finish(PATIENCE), 3)
        sent = sum(len(request.json) for request in requests_to(rig, "/spans"))
        assert sent == SAMPLE_SPANS * (1 if rig.platform.repeats == "doubled" else 3)
        rig.assert_holds_samples(3)


def test_a_destination_that_the_release_began_keeps_its_ids_and_its_ledger(rig):
    folder = shutil.copytree(REPOSITORY / "tests/stored/format-1", Path("old"))
    schemes = {}

    class Noting(ToySink):
        def upload(self, trials, timeout):
            schemes.setdefault(self.config.project, []).extend(t.id_scheme for t in trials)
            return super().upload(trials, timeout)

    def sync(project, former):
        with Noting(Noting.config_class(project=project)) as sink:
            sink.former_destination = former
            return Delivery(folder, sink).finish(PATIENCE), sink.destination

    first, name = sync("release", None)
    with closing(sqlite3.connect(folder / "run.sqlite")) as connection, connection:
        # As the release would have left it, with all but one trial delivered.
        as_released = json.dumps({"experiments": {}, "urls": {}, "complete_for": None})
        connection.execute("UPDATE destinations SET dataset_state = ?", (as_released,))
        connection.execute("DELETE FROM ledger WHERE trial_id = 1")
    held = len(rig.platform.spans())
    assert_complete(sync("renamed", name)[0], first.delivered)
    assert schemes["renamed"] == [1] and len(rig.platform.spans()) == held
    assert_complete(sync("second", name)[0], first.delivered)
    assert schemes["second"] == [2] * first.delivered
