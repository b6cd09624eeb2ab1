"""What is peculiar to Phoenix, against the real server."""

import shutil
from collections import Counter
from types import SimpleNamespace

import pytest

from plurai_observability.bridge import RunView
from plurai_observability.records.trials import Verdict
from plurai_observability.testing.samples import new_run_id
from tests.sinks.fake_server import Reply
from tests.sinks.otlp_wire import export_reply
from tests.sinks.rig import PATIENCE, SAMPLE_SCORES, SAMPLE_SPANS, assert_complete

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("phoenix")]


def test_a_second_project_really_stores_the_run(rig, platform):
    folder = rig.deliver(rig.trials(2))
    first = platform.spans()
    platform.project += " b/c?d#e"
    assert_complete(rig.sync(folder, project=platform.project), 2)

    second = platform.spans()
    assert len(second) == 2 * SAMPLE_SPANS
    assert len({score.trace_id for score in platform.scores()}) == 2
    assert len(platform.pages(f"projects/{platform.project_id()}/sessions")) == 2
    older, newer = platform.experiments()
    assert newer["name"] == f"{older['name']} (2)"
    for experiment, spans in ((older, first), (newer, second)):
        assert {run["trace_id"] for run in platform.runs(experiment)} == {s.trace_id for s in spans}


def test_a_copy_that_cannot_know_of_the_first_project_is_refused(rig, platform):
    folder = rig.write([rig.trial()])
    copy = shutil.copytree(folder, folder.with_name("copy"))
    assert_complete(rig.sync(folder), 1)
    platform.tuning = (("settle_seconds", 0.05),)
    report = rig.sync(copy, project=f"{platform.project}-b")
    assert (report.delivered, report.rejected) == (0, 1)
    assert "never stored" in report.rejections[0]


def test_spans_that_were_acknowledged_and_then_lost_are_sent_again(rig, platform):
    platform.tuning = (("settle_seconds", 1.0),)
    lost = rig.fail_spans(export_reply(), times=1)
    rig.deliver(rig.trials(2))
    assert lost
    rig.assert_holds_samples(2)


def test_what_was_deleted_before_the_scores_went_is_made_again(rig, platform):
    trial = rig.trial()
    rig.server.fault = lambda request: Reply(401) if "annotations" in request.path else None
    folder = rig.write([trial])
    assert rig.sync(folder).pending == 1
    for path in (f"traces/{trial.start.trace_id}", f"datasets/{platform.datasets()[0]['id']}"):
        platform.direct.delete(f"/v1/{path}").raise_for_status()

    rig.heal()
    assert_complete(rig.sync(folder), 1)
    rig.assert_holds_samples(1)


def test_scoring_goes_on_from_the_trial_at_which_it_failed(rig, platform):
    def evaluations():
        return [r for r in rig.server.requests if r.path == "/v1/experiment_evaluations"]

    # The run itself holds the latency.
    each = len(SAMPLE_SCORES) - 1
    rig.server.fault = lambda request: Reply(401) if len(evaluations()) > each else None
    folder = rig.write(rig.trials(2))
    assert rig.sync(folder).pending
    rig.heal()
    assert_complete(rig.sync(folder), 2)
    assert len(evaluations()) == 2 * each + 1
    rig.assert_holds_samples(2)


def test_finishing_an_old_run_does_not_undo_a_later_edit(rig, platform):
    old = rig.write([rig.trial()])
    rig.fail_spans(Reply(401))
    assert rig.sync(old).pending == 1
    rig.heal()
    edited = rig.trial(run_id=new_run_id())
    edited.start.item.input = {"question": "Edited"}
    rig.deliver([edited])

    assert_complete(rig.sync(old), 1)
    assert ["Edited" in item.text for item in platform.items()] == [True]
    played = [run["input"] for each in platform.experiments() for run in platform.runs(each)]
    assert ["question" in given for given in played] == [False, True]


def test_a_longer_list_of_results_gets_an_experiment_that_holds_them_all(rig, platform):
    sink = rig.sink()
    results = [SimpleNamespace(trial=trial) for trial in rig.trials(2, each=2)]
    for some in (results[:1], results):
        assert sink.sync_dataset(some, PATIENCE).problem is None
    assert list(Counter(row.experiment for row in platform.rows()).values()) == [1, 4]
    assert [each["missing_run_count"] for each in platform.experiments()] == [0, 0]


def test_words_that_mean_something_to_phoenix_are_only_names(rig, platform):
    # An example's id, as Phoenix writes them.
    trial = rig.trial("RGF0YXNldEV4YW1wbGU6MQ==")
    trial.result.verdicts = [Verdict(name="note", passed=True, score=1)]
    rig.deliver([trial])
    assert "note (eval)" in {score.name for score in platform.scores()}
    assert [row.scores["note"] for row in platform.rows()] == [1]


def test_a_dataset_too_large_for_one_request_is_split_and_not_cut(rig, platform):
    items = [trial.start.item for trial in rig.trials(4)]
    for item in items:
        item.input = {"text": "y" * 1000}
    rig.server.fault = lambda request: Reply(413) if len(request.body) > 4000 else None
    run = RunView(run_id=rig.run_id, started_at=0, items=items)
    assert rig.sink().sync_dataset(run, PATIENCE).problem is None
    assert ["y" * 1000 in item.text for item in platform.items()] == [True] * 4
    assert [each["example_count"] for each in platform.experiments()] == [4]


def test_any_trace_of_the_project_can_be_fetched_whole(rig, platform):
    sink, trace_id = rig.sink(), new_run_id().ljust(32, "0")
    assert sink.read_trace(trace_id) == []
    foreign = [
        {
            "name": f"step {n}",
            "context": {"trace_id": trace_id, "span_id": f"{trace_id[:12]}{n:04}"},
            "span_kind": "CHAIN",
            "start_time": "2026-01-01T00:00:00+00:00",
            "end_time": "2026-01-01T00:00:01+00:00",
            "status_code": "OK",
        }
        # The client's default stops at 100.
        for n in range(101)
    ]
    path = f"/v1/projects/{platform.project}/spans"
    platform.direct.post(path, json={"data": foreign}).raise_for_status()
    # Phoenix stores in order, so this also waits for the spans above.
    rig.deliver([rig.trial()])

    fetched = sink.read_trace(trace_id)
    assert len(fetched) == 101 and fetched == platform.raw_spans(trace_id=trace_id)
    assert sink.read_trace("f" * 32) == []


def test_an_old_server_stops_delivery_and_says_so(rig):
    rig.server.fault = lambda request: Reply(200, "12.0.0") if "version" in request.path else None
    report = rig.sync(rig.write([rig.trial()]))
    assert report.pending == 1 and "to 15 or later" in report.problem
    assert "to 15 or later" in rig.sink().check(PATIENCE)


def test_phoenixs_other_settings_do_not_reach_the_server(rig, monkeypatch, tmp_path):
    monkeypatch.setenv("PHOENIX_CLIENT_HEADERS", "x-project-name=production")
    (tmp_path / ".env.phoenix").write_text("PHOENIX_API_KEY=production\n")
    assert rig.sink().check(PATIENCE) is None
    assert not [request for request in rig.server.requests if "production" in str(request.headers)]


def test_an_experiment_has_its_traces_its_version_few_charts_and_no_missing_runs(
    rig, platform, monkeypatch
):
    monkeypatch.delenv("ARIZE__PROJECT")

    def with_own_eval(scenario_id, run_id):
        trial, name = rig.trial(scenario_id, run_id=run_id), f"only in {scenario_id}"
        trial.start.item.expected["evals"].append({"name": name})
        trial.result.verdicts.append(Verdict(name=name, passed=False, score=0, comment="No."))
        return trial

    rig.deliver([with_own_eval(name, rig.run_id) for name in ("s0", "s1")])
    rerun = with_own_eval("s1", new_run_id())
    rig.deliver([rerun])

    whole, partial = platform.experiments()
    assert whole["name"] == f"v7.1 · {rig.set_id} {rig.run_id}"
    assert [(e["example_count"], e["missing_run_count"]) for e in (whole, partial)] == [
        (2, 0),
        (1, 0),
    ]
    (run,) = platform.runs(partial)
    explanations = {each["name"]: each["explanation"] for each in run["annotations"]}
    assert explanations.keys() == SAMPLE_SCORES.keys() - {"latency_seconds"}
    assert "fail · only in s1: No." in explanations["passed"]
    platform.project = partial["project_name"]
    assert {span.trace_id for span in platform.spans()} == {rerun.start.trace_id}
    assert len(rig.sink().read_trace(rerun.start.trace_id)) == SAMPLE_SPANS


def test_many_shared_evals_do_not_push_passed_off_the_first_screen(rig, platform):
    trial = rig.trial()
    for name in ("brief", "Correct", "tidy"):
        trial.start.item.expected["evals"].append({"name": name})
        trial.result.verdicts.append(Verdict(name=name, passed=True, score=1))
    rig.deliver([trial])
    (row,) = platform.rows()
    assert sorted(row.scores, key=str.casefold)[:2] == ["passed", "test: answered"]
