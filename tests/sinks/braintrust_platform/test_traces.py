"""What is particular to Braintrust about rows and scores."""

from urllib.parse import quote

import pytest

from plurai.observability import BraintrustRunContext, RollupMetric
from plurai_observability.testing.samples import new_run_id
from tests.sinks.fake_server import Reply
from tests.sinks.rig import PATIENCE, assert_complete, only, send_trial
from tests.support.benches import run_bench, scenario, write_bench

ECHO = "def invoke_agent(payload, config):\n    return 'You said hello.'\n"


def test_rows_have_the_shapes_and_keys_that_braintrust_shows(rig, platform):
    trial = rig.trial()
    rig.deliver([trial])
    root, _, _, model, answered, _ = rows = [row for _, row in platform.held()]
    types = [row["span_attributes"]["type"] for row in rows]
    assert types == ["eval", "task", "tool", "llm", "score", "score"]
    assert root["id"] == root["span_id"] == root["root_span_id"] == trial.start.trace_id
    assert (root["tags"], root["scores"]) == (["orders"], {"answered": 1, "passed": 1})
    assert (root["output"], root["expected"]) == (trial.events[1].reply, trial.start.item.expected)
    assert (root["metadata"]["status"], root["metadata"]["agent_version"]) == ("passed", "v7.1")
    assert [message["role"] for message in root["metadata"]["conversation"]] == [
        "user",
        "assistant",
    ]
    assert (root["metrics"]["agent_tokens"], "tokens" in root["metrics"]) == (1050, False)
    assert (model["metrics"]["tokens"], model["metrics"]["prompt_cached_tokens"]) == (1050, 900)
    assert answered["metadata"] == {"label": "pass", "comment": "The reply has the word."}
    assert isinstance(rig.sink().prepare_run(trial.start), BraintrustRunContext)


def test_the_input_is_the_items_so_that_trials_group_and_runs_compare(rig, platform):
    rig.deliver(rig.trials(1, each=2))
    differently_said = rig.trial("s0", run_id=new_run_id())
    differently_said.events[1].user = "Hi! Any news of my parcel?"
    rig.deliver([differently_said])
    ((dataset_id, item),) = platform.held("dataset")
    origin = {"object_type": "dataset", "object_id": dataset_id}
    origin |= {key: item[key] for key in ("id", "_xact_id", "created")}
    assert [(r["input"], r["origin"]) for _, r in platform.roots()] == [(item["input"], origin)] * 3


def test_a_huge_scenario_does_not_get_its_trials_refused(rig, platform):
    platform.fault = lambda request: Reply(413) if len(request.body) > 200_000 else None
    trial = rig.trial()
    trial.start.item.input["world"] = "x" * 500_000
    rig.deliver([trial])
    assert list(platform.roots()[0][1]["input"]) == ["scenario_id", "user"]
    assert "[cut: 500000 characters in full]" in platform.items()[0].text


@pytest.mark.parametrize(("limit", "is_cut"), [(100_000, False), (8_000, True)])
def test_a_long_reason_arrives_and_is_cut_only_if_it_must_be(rig, platform, limit, is_cut):
    platform.fault = lambda request: Reply(413) if len(request.body) > limit else None
    trial = rig.trial()
    trial.result.verdicts[0].comment = "r" * 9_000
    rig.deliver([trial])
    comment = only(platform.scores(), name="answered").comment
    assert comment.endswith("[cut: 9000 characters in full]" if is_cut else "r" * 9_000)


def test_a_trial_with_no_experiment_goes_to_the_logs_with_any_number_it_has(rig, platform):
    sink, trial = rig.sink(project="shop"), rig.trial()
    context = sink.prepare_run(trial.start)
    for event in trial.events:
        sink.record(context, event)
    metrics = [RollupMetric("stars", 4.5, "Out of five.", "good"), RollupMetric("end", -1, "", -1)]
    sink.finish_run(context, trial.result, metrics)
    (receipt,) = sink.flush(PATIENCE)
    ((project_id, root),) = platform.roots("project_logs")
    assert platform.objects["project"][project_id]["name"] == "shop"
    assert (root["input"], root.get("scores")) == ("Where is order o1?", None)
    assert (root["metrics"]["stars"], root["metrics"]["agent_end"]) == (4.5, -1)
    assert root["metadata"]["metric_comments"] == {"stars": "Out of five."}
    assert receipt.url.endswith(f"object_type=project_logs&object_id={project_id}&id={root['id']}")


@pytest.mark.parametrize("answer", [{"row_ids": ["another"]}, {}, []])
def test_an_insert_counts_only_when_every_row_is_confirmed(rig, answer):
    rig.fail_spans(Reply(200, answer), times=1)
    rig.deliver([rig.trial()])
    rig.assert_holds_samples(1)


def test_a_second_project_gets_the_run_and_a_second_address_doubles_nothing(rig, platform):
    folder = rig.deliver(rig.trials(2))
    assert_complete(rig.sync(folder, endpoint=f"{platform.url}/v1/"), 2)
    rig.assert_holds_samples(2)
    assert_complete(rig.sync(folder, project="second"), 2)
    rig.assert_holds_samples(4)
    assert len(platform.objects["project"]) == len(platform.objects["experiment"]) == 2


def test_the_command_delivers_a_bench_and_prints_its_links(rig, platform):
    bench = write_bench("bench", ECHO, [scenario("s1"), scenario("s2")])
    settings = {"BRAINTRUST__PROJECT": "a/b #1"}
    run = run_bench(bench, "--trials", 2, "--require-delivery", env=settings)
    assert run.code == 0, run.output
    assert run.summary["delivery"] == {
        "sink": "braintrust",
        "delivered": 4,
        "pending": 0,
        "rejected": 0,
    }
    (experiment,) = platform.objects["experiment"].values()
    pages = f"{platform.url}/app/Acme%20%26%20Co"
    assert {trial["trace_url"] for trial in run.summary["trials"]} == {
        f"{pages}/object?object_type=experiment&object_id={experiment['id']}&id={root['id']}"
        for _, root in platform.roots()
    }
    assert f"{pages}/p/a%2Fb%20%231/experiments/{quote(experiment['name'])}" in run.output
    assert [row.scores["replied"] for row in platform.rows()] == [1] * 4


def test_a_trace_is_read_by_any_of_its_ids_from_the_logs_or_an_experiment(rig, platform):
    trials = [rig.trial("logged"), rig.trial("in an experiment")]
    sink = rig.sink()
    send_trial(sink, trials[0])
    rig.deliver(trials[1:])
    for root_id in (trial.start.trace_id for trial in trials):
        rows = [row for _, row in platform.held() if row["root_span_id"] == root_id]
        for wanted in (root_id, rows[2]["id"]):
            found = sink.read_trace(wanted)
            assert found[:4] == rows[:4] and len(found) == 6


def test_a_trace_of_1500_rows_is_read_whole(rig, platform):
    sink = rig.sink()
    send_trial(sink, rig.trial())
    (rows,) = platform.containers.values()
    tool = list(rows.values())[2]
    rows |= {str(n): tool | {"id": str(n)} for n in range(1500 - len(rows))}
    assert len({row["id"] for row in sink.read_trace(tool["root_span_id"])}) == 1500


def test_an_unknown_trace_or_one_of_another_project_is_empty(rig, platform):
    trial = rig.trial()
    rig.deliver([trial])
    assert rig.sink().read_trace("' or true --") == []
    assert rig.sink(project="other").read_trace(trial.start.trace_id) == []
    assert len(platform.objects["project"]) == 1
