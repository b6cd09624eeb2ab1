"""The base class against each kind of platform that its hooks describe."""

import os
import time
from types import SimpleNamespace

import pytest

from plurai_observability.bridge.delivery.queue import replay
from plurai_observability.records.events import ToolEvent
from plurai_observability.testing.samples import new_run_id
from tests.bridge.fake_platform import ToyPlatform
from tests.sinks import suite
from tests.sinks.fake_server import STORE_THEN_DROP, Reply
from tests.sinks.rig import PATIENCE, SAMPLE_SPANS, Rig, assert_complete, send_trial
from tests.sinks.suite_datasets import DatasetTests
from tests.support import REPOSITORY

KINDS = {
    "queues": {"repeats": "ignored", "read_back": "always", "settle_seconds": 0.1},
    "doubles": {
        "repeats": "doubled",
        "read_back": "in_doubt",
        "settle_seconds": 0.1,
        "linking": "with_spans",
    },
    "writes once": {"repeats": "conflict", "linking": "by_copy", "traces_per_score_call": 1},
}


def on(*kinds):
    return pytest.mark.parametrize("rig", kinds, indirect=True)


@pytest.fixture
def rig(request, monkeypatch, install_sink):
    install_sink("toy", "toy_sink:ToySink", "from tests.bridge.fake_platform import ToySink")
    paths = [os.environ["PYTHONPATH"], os.path.abspath("site"), str(REPOSITORY)]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    with ToyPlatform(**KINDS[request.param]) as platform:
        rig = Rig(platform, monkeypatch)
        yield rig
        rig.close()


@pytest.fixture
def sink(rig):
    return rig.sink()


@pytest.fixture
def read_back(rig):
    return lambda trace_id: [span for span in rig.platform.spans() if span.trace_id == trace_id]


@on(*KINDS)
class TestEachKindOfPlatform(suite.TraceSuite, DatasetTests):
    # Phoenix, Langfuse and LangSmith are of these three kinds, and run the costly tests.
    test_200_trials_come_through_an_outage = None
    test_200_trials_come_through_random_failures = None
    test_200_trials_come_through_sigkill_and_a_sync = None
    test_a_30_mb_result_is_cut_until_it_is_accepted = None


@on("queues")
def test_spans_lost_after_an_acknowledgement_are_sent_again(rig):
    met = rig.fail_spans(Reply(200, {}), times=1)
    rig.deliver(rig.trials(2))
    assert met
    rig.assert_holds_samples(2)


@on("writes once")
def test_a_trace_that_the_platform_already_has_whole_is_confirmed(rig):
    trial = rig.trial()
    rig.deliver([trial])
    rig.platform.tuning += (("read_back", "always"),)
    rig.deliver([trial])
    assert len(rig.platform.spans()) == SAMPLE_SPANS


@on("queues")
def test_a_span_that_is_never_stored_rejects_its_trial(rig):
    rig.platform.discards = lambda span: "POISON" in span.text
    report = rig.sync(rig.write([rig.trial("good"), rig.trial("bad", tool_result="POISON")]))
    assert (report.delivered, report.rejected) == (1, 1)
    assert "never stored" in report.rejections[0]


@on("doubles")
def test_a_definite_refusal_needs_no_read_back(rig):
    rig.fail_spans(Reply(503), times=2)
    rig.deliver(rig.trials(2))
    assert "/search" not in [request.path for request in rig.server.requests]


@on("doubles", "writes once")
def test_a_trace_too_long_for_one_request_is_spread_over_several_uncut(rig):
    trial = rig.trial()
    trial.events[:0] = [ToolEvent(turn=1, tool="ping", result="y" * 2000) for _ in range(60)]
    small = []

    def limit_and_one_lost_answer(request):
        if len(request.body) > 20_000:
            return Reply(413)
        small.extend([request] if request.path == "/spans" else [])
        return STORE_THEN_DROP if request.path == "/spans" and len(small) == 2 else None

    rig.server.fault = limit_and_one_lost_answer
    rig.deliver([trial])
    assert len(rig.platform.spans()) == 60 + SAMPLE_SPANS
    assert "[cut" not in rig.everything_stored()


@on("queues")
def test_a_trial_that_always_breaks_the_server_holds_back_no_other(rig):
    trials = rig.trials(20)
    trials[7].events[0].result = "POISON"

    def break_until_the_rest_are_in(request):
        if b"POISON" not in request.body:
            return None
        return Reply(401 if len(rig.platform.rows()) == 19 else 500)

    rig.server.fault = break_until_the_rest_are_in
    report = rig.sync(rig.write(trials))
    assert (report.delivered, report.pending) == (19, 1)


@on("queues")
def test_a_second_project_gets_the_run_under_new_ids(rig):
    trial = rig.trial()
    folder = rig.deliver([trial])
    assert_complete(rig.sync(folder, project="second"), 1)
    first, second = (span for span in rig.platform.spans() if span.parent_id is None)
    assert (first.trace_id, first.thread_id) == (trial.start.trace_id, trial.start.thread_id)
    assert second.trace_id != first.trace_id and second.thread_id != first.thread_id
    assert trial.start.trace_id in second.text


@on("queues")
def test_a_new_key_is_the_same_destination(rig):
    folder = rig.deliver([rig.trial()])
    requests = len(rig.server.requests)
    assert_complete(rig.sync(folder, api_key="rotated"), 1)
    assert len(rig.server.requests) == requests


@on("queues")
def test_an_item_is_cut_until_it_is_accepted(rig):
    trial = rig.trial()
    trial.start.item.input["world"] = "w" * 100_000
    rig.server.fault = lambda request: Reply(413) if len(request.body) > 20_000 else None
    rig.deliver([trial])
    assert "[cut: 100000 characters in full]" in rig.platform.items()[0].text


@on("queues", "writes once")
def test_results_of_several_orchestrators_make_one_experiment(rig, sink):
    trials = [rig.trial(run_id=new_run_id()) for _ in range(3)]
    assert sink.sync_dataset([SimpleNamespace(trial=t) for t in trials], PATIENCE).problem is None
    rig.assert_holds_samples(3)
    assert len({row.experiment for row in rig.platform.rows()}) == 1


@on("writes once")
def test_close_says_what_it_could_not_deliver(rig, sink, caplog):
    rig.server.fault = lambda request: Reply(403)
    send_trial(sink, rig.trial())
    sink.close(PATIENCE)
    assert "closed with trials undelivered: 1 pending: HTTP 403. Check TOY__API_KEY" in caplog.text


@on("queues", "writes once")
@pytest.mark.parametrize("route", ["/spans", "/scores"])
def test_without_a_run_folder_too_a_breaking_trial_holds_back_no_other(rig, sink, route):
    trials = rig.trials(4)
    poison = trials[0].start.trace_id.encode()
    rig.server.fault = lambda r: Reply(500) if r.path == route and poison in r.body else None
    rig.platform.lag = sink.settle_seconds = 0
    for trial in trials:
        replay(sink, trial)
    delivered = set()
    for _ in range(10):
        receipts = sink.flush(PATIENCE)
        delivered |= {receipt.trace_id for receipt in receipts if receipt.outcome == "delivered"}
        time.sleep(max(receipt.delay for receipt in receipts))
    assert delivered == {trial.start.trace_id for trial in trials[1:]}
