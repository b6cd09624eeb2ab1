"""Arize AX, against a fake. test_live_ax.py checks the fake's assumptions on a real account."""

import time
from collections import Counter

import pytest

from plurai_observability.bridge import RunView
from plurai_observability.records.trials import Verdict
from plurai_observability.store.reader import RunStore
from plurai_observability.store.summary import summarize
from plurai_observability.testing.samples import new_run_id
from tests.sinks import suite
from tests.sinks.arize.fake_ax import SPACE, FakeAx
from tests.sinks.fake_server import DROP, STORE_THEN_DROP, Reply
from tests.sinks.rig import PATIENCE, SAMPLE_SPANS, assert_complete


@pytest.fixture
def platform():
    with FakeAx() as fake:
        yield fake


class TestAx(suite.SinkSuite):
    pass


def trace_url(folder):
    with RunStore(folder) as store:
        return summarize(store).trials[0].trace_url


def test_links_need_the_organization(rig, monkeypatch):
    trial = rig.trial()
    space = f"{rig.server.url}/organizations/T3JnOjE=/spaces/{SPACE}"
    page = f"{space}/projects/{b'plurai'.hex()}?selectedTraceId={trial.start.trace_id}&startA="
    assert trace_url(rig.deliver([trial])).startswith(page)

    monkeypatch.delenv("ARIZE__ORGANIZATION_ID")
    assert trace_url(rig.deliver([rig.trial(run_id=new_run_id())])) is None


def test_a_late_sync_whose_answer_is_lost_finds_all_1500_spans(rig):
    trial = rig.trial(started_at=time.time() - 25 * 3600)
    trial.events = [trial.events[0]] * (1500 - SAMPLE_SPANS) + trial.events
    rig.fail_spans(STORE_THEN_DROP, times=1)
    rig.deliver([trial])
    assert len(rig.platform.spans()) == 1500
    assert len(rig.sink().fetch_trace(trial.start.trace_id)) == 1500


def test_a_refused_search_does_not_hold_a_trial_back(rig):
    rig.deliver([rig.trial()])
    faults = {"/v1/traces": [DROP], "/v2/spans": [Reply(422, "bad filter")] * 100}
    rig.server.fault = lambda request: (faults.get(request.path) or [None]).pop()
    rig.deliver([rig.trial(run_id=new_run_id())])
    assert len(faults["/v2/spans"]) < 100
    rig.assert_holds_samples(2)


@pytest.mark.parametrize("trace_id", ["0" * 32, "x' OR context.trace_id != '"])
def test_fetching_an_unknown_trace_gives_nothing(rig, trace_id):
    assert rig.sink().fetch_trace(trace_id) == []
    rig.deliver([rig.trial()])
    assert rig.sink().fetch_trace(trace_id) == []


def test_names_that_ax_forbids_stay_distinct(rig):
    trial = rig.trial(set_id='say "hi" \\ ' + "long " * 60)
    trial.result.verdicts = [
        Verdict(name=name, passed=bool(score), score=score)
        for name, score in [("a-b", 1), ("a.b", 0), ("a_b", 0.5)]
    ]
    rig.deliver([trial])
    (row,) = rig.platform.rows()
    assert sorted(v for name, v in row.scores.items() if name.startswith("a_b")) == [0, 0.5, 1]
    scores = {score.name: score.value for score in rig.platform.scores()}
    assert (scores["a-b"], scores["a.b"], scores["a_b"]) == (1, 0, 0.5)


def test_an_edit_makes_a_version_and_a_similar_name_is_another_dataset(rig):
    rig.deliver([rig.trial(set_id="refunds")])
    rig.deliver([rig.trial(set_id="Refunds and more", run_id=new_run_id())])
    for question in ("Edited", "Edited"):
        edited = rig.trial(set_id="refunds", run_id=new_run_id())
        edited.start.item.input = {"question": question}
        rig.deliver([edited])
    versions = {d["name"]: list(d["versions"].values()) for d in rig.server.datasets.values()}
    assert ["Edited" in str(version) for version in versions["refunds"]] == [False, True]
    assert len(versions["Refunds and more"]) == 1


def test_a_set_too_large_for_one_request_is_split_and_not_cut(rig):
    trials = rig.trials(1100)
    for trial in trials:
        trial.start.item.input = {"text": "y" * 1000}
    folder = rig.write(trials[:1])
    rig.server.fault = lambda request: Reply(413) if len(request.body) > 500_000 else None

    run = RunView(run_id=rig.run_id, started_at=0, items=[trial.start.item for trial in trials])
    assert rig.sink().sync_dataset(run, PATIENCE).problem is None
    assert_complete(rig.sync(folder), 1)
    assert ["y" * 1000 in item.text for item in rig.platform.items()] == [True] * 1100


def test_a_second_project_gets_the_run_and_an_experiment_of_its_own(rig):
    folder = rig.deliver(rig.trials(2))
    assert_complete(rig.sync(folder, project="second"), 2)
    projects = [span.resource["openinference.project.name"] for span, _ in rig.server.received]
    assert Counter(projects) == {"plurai": 2 * SAMPLE_SPANS, "second": 2 * SAMPLE_SPANS}
    assert list(Counter(row.experiment for row in rig.platform.rows()).values()) == [2, 2]
    rig.assert_holds_samples(4)
