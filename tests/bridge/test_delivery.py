"""The worker, with sinks that implement the protocol by hand."""

import threading
from contextlib import closing
from pathlib import Path

import pytest

from plurai.observability import NoOpSink
from plurai.testing import MemorySink, SinkConformance
from plurai_observability.bridge import DatasetSync, Receipt, SendError
from plurai_observability.bridge.delivery.run import Delivery
from plurai_observability.bridge.delivery.spool_sync import sync_spool
from plurai_observability.store.locks import take_lock
from plurai_observability.store.reader import RunStore
from plurai_observability.store.summary import summarize
from plurai_observability.testing.samples import add_trials, sample_trial, write_run
from tests.sinks.rig import PATIENCE, assert_complete, send_trial


@pytest.fixture
def sink():
    return MemorySink()


@pytest.fixture
def folder():
    return write_run(Path("run"), [sample_trial("r1")])


def summary(folder):
    with RunStore(folder) as store:
        return summarize(store)


def before(sink, method, action):
    original = getattr(sink, method)
    setattr(sink, method, lambda *args: action(*args) or original(*args))


@pytest.fixture
def read_back(sink):
    return lambda trace_id: [trial for trial in sink.trials if trial.start.trace_id == trace_id]


class TestMemorySink(SinkConformance):
    pass


def test_trials_are_delivered_while_the_run_goes_on(folder, sink):
    flushed, finals = threading.Event(), []
    before(sink, "flush", lambda _: flushed.set())
    before(sink, "sync_dataset", lambda run, _: finals.append(run.final))
    delivery = Delivery(folder, sink)
    delivery.start()
    assert flushed.wait(PATIENCE)
    add_trials(folder, [sample_trial("r1", trial=2)])
    assert_complete(delivery.finish(PATIENCE), 2)
    assert finals == [False, True] and not sink.closed
    assert [trial.start.experiment for trial in sink.trials] == [{"run": "r1"}] * 2
    assert [metric.key for metric in sink.trials[0].metrics][:2] == ["answered", "passed"]
    assert summary(folder).delivery.delivered == 2


@pytest.mark.parametrize("method", ["prepare_run", "record", "finish_run", "flush", "sync_dataset"])
def test_a_sink_that_raises_anything_is_tried_again(folder, sink, method):
    errors = [SystemExit(1), KeyboardInterrupt(), RuntimeError("bug")]

    def fail(*_):
        if errors:
            raise errors.pop()

    before(sink, method, fail)
    assert_complete(Delivery(folder, sink).finish(PATIENCE), 1)
    assert not errors


@pytest.mark.parametrize("timeout", [0, 0.05])
def test_finish_returns_while_the_sink_is_stuck(folder, sink, timeout):
    stuck, freed = threading.Event(), threading.Event()
    before(sink, "flush", lambda _: (stuck.set(), freed.wait(), None)[2])
    delivery = Delivery(folder, sink)
    delivery.start()
    assert stuck.wait(PATIENCE)
    report = delivery.finish(timeout)
    freed.set()
    assert (report.pending, report.dataset_synced) == (1, False) and report.problem


def test_state_and_doubt_come_back_to_the_sink(folder, sink):
    starts = []
    before(sink, "prepare_run", starts.append)
    answers = [
        {"outcome": "retry", "maybe_sent": False},
        {"outcome": "accepted", "state": {"job": 7}, "note": "times were shifted"},
        {"outcome": "delivered", "url": "the page", "note": "times were shifted"},
    ]
    sink.flush = lambda _: [Receipt(trace_id=starts[-1].trace_id, **answers.pop(0))]
    report = Delivery(folder, sink).finish(PATIENCE)
    seen = [(start.maybe_sent, start.state) for start in starts]
    assert seen == [(False, None), (False, None), (True, {"job": 7})]
    assert report.notes == ["times were shifted"]
    assert summary(folder).trials[0].trace_url == "the page"


def test_a_failed_final_sync_shows_and_the_next_sync_mends_it(folder, sink):
    refusal = DatasetSync(problem="no right to edit", stopped=True)
    before(sink, "sync_dataset", lambda run, _: refusal if run.final else None)
    report = Delivery(folder, sink).finish(PATIENCE)
    assert (report.delivered, report.dataset_synced, report.problem) == (1, False, refusal.problem)
    assert_complete(Delivery(folder, again := MemorySink()).finish(PATIENCE), 1)
    assert again.datasets and not again.trials


def test_a_pause_longer_than_the_deadline_is_not_waited_out(folder, sink):
    sink.sync_dataset = lambda *_: DatasetSync(problem="HTTP 429", delay=86_400)
    report = Delivery(folder, sink).finish(3600)
    assert report.problem == "HTTP 429 (asked to wait 86400 seconds)"


def test_each_destination_has_its_own_ledger(folder, sink):
    other = MemorySink()
    other.destination = "elsewhere"
    for each in (sink, other):
        assert_complete(Delivery(folder, each).finish(PATIENCE), 1)
        assert len(each.trials) == 1


def test_nothing_is_sent_while_another_holds_the_lock(folder, sink):
    with closing(take_lock(folder / "delivery.lock")):
        assert take_lock(folder / "delivery.lock") is None
        assert Delivery(folder, sink).finish(0.1).pending == 1
    assert not sink.trials


def test_no_sink_leaves_no_delivery_in_the_summary(folder):
    assert Delivery(folder, NoOpSink()).finish(PATIENCE).pending == 0
    assert summary(folder).delivery is None


def test_a_folder_with_no_run_is_refused(sink):
    with pytest.raises(ValueError, match=r"holds no run\.sqlite"):
        Delivery(Path("nowhere"), sink).start()


def test_a_trial_that_a_plain_sink_fails_on_is_logged_and_spooled(sink, caplog):
    sink.flush = lambda _: 1 / 0
    send_trial(sink, sample_trial("r1"))
    assert "ZeroDivisionError" in caplog.text
    assert sync_spool(Path("runs/spool"), later := MemorySink(), PATIENCE).delivered == 1
    assert later.trials[0].events[0].result == "shipped on Monday"


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [("7", 7, 7), ("soon", 0, 0), ("nan", 0, 0), ("Fri, 31 Dec 2100 00:00:00 GMT", 1e8, 1e10)],
)
def test_retry_after_is_seconds_or_a_date(header, least, most):
    assert least <= SendError.from_status(429, "", {"Retry-After": header}).retry_after <= most
