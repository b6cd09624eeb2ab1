"""What is particular to LangSmith about runs and their feedback."""

import shutil
import time
from datetime import timedelta
from types import SimpleNamespace
from uuid import UUID

import pytest

from plurai.observability import LangSmithRunContext
from plurai_langsmith import runs
from plurai_observability.bridge import stable_id
from plurai_observability.bridge.delivery.queue import replay
from plurai_observability.records.events import TurnEvent
from plurai_observability.testing.samples import new_run_id
from tests.sinks.fake_server import STORE_THEN_DROP, Reply
from tests.sinks.langsmith_platform.fake import TENANT
from tests.sinks.langsmith_platform.wire import moment
from tests.sinks.rig import PATIENCE, assert_complete, only, send_trial
from tests.support.benches import plurai, run_bench, scenario, write_bench

QUESTION = {"role": "user", "content": "Where is order o1?"}
ANSWER = {"role": "assistant", "content": "It left our warehouse."}
ECHO = "def invoke_agent(payload, config):\n    return 'You said hello.'\n"


def test_runs_have_the_shapes_and_keys_that_langsmith_shows(rig, platform):
    trial = rig.trial()
    rig.deliver([trial])
    root, turn, tool, model = platform.runs.values()
    assert [run["run_type"] for run in platform.runs.values()] == ["chain", "chain", "tool", "llm"]
    for run in (root, turn):
        assert (run["inputs"], run["outputs"]) == ({"messages": [QUESTION]}, {"messages": [ANSWER]})
    assert root["tags"] == ["orders"]
    assert root["extra"]["metadata"].items() >= {
        ("status", "passed"),
        ("agent_version", "v7.1"),
        ("revision_id", "v7.1"),
        ("transcript_trace_id", trial.start.trace_id),
    }
    assert {span.thread_id for span in platform.spans()} == {trial.start.thread_id}
    assert tool["inputs"] == {"order_id": "order-o1"}
    assert model["outputs"]["choices"][0]["message"] == ANSWER
    assert model["extra"]["metadata"]["ls_provider"] == "openai"
    assert model["extra"]["metadata"]["usage_metadata"] == {
        "input_tokens": 1000,
        "output_tokens": 50,
        "total_tokens": 1050,
        "input_token_details": {"cache_read": 900},
    }
    assert (platform.feedback[0]["key"], platform.feedback[0]["value"]) == ("answered", "pass")
    assert isinstance(rig.sink().prepare_run(trial.start), LangSmithRunContext)


def test_a_pipeline_keeps_its_inputs_and_output_as_objects(rig, platform):
    trial = rig.trial()
    trial.events = [TurnEvent(index=1, inputs={"a": 1}, output={"b": 2})]
    rig.deliver([trial])
    assert [(r["inputs"], r["outputs"]) for r in platform.runs.values()] == [
        ({"a": 1}, {"b": 2})
    ] * 2


def test_a_start_on_a_whole_second_keeps_its_six_digits(rig, platform):
    at = int(time.time()) - 10
    rig.deliver([rig.trial(started_at=at - 0.125)])
    (root,) = platform.roots()
    assert root["dotted_order"] == time.strftime(
        f"%Y%m%dT%H%M%S000000Z{root['id']}", time.gmtime(at)
    )


@pytest.mark.parametrize("hours", [22, 25, 24 * 90])
def test_only_old_trials_are_shifted_and_they_keep_their_true_times(rig, platform, hours):
    at = float(int(time.time()) - hours * 3600)
    report = rig.sync(rig.write([rig.trial(started_at=at)]))
    assert_complete(report, 1)
    root = only(platform.spans(), parent_id=None)
    assert root.end - root.start == 0.875 and root.end < time.time()
    metadata = platform.runs[root.id]["extra"]["metadata"]
    true_times = [moment(metadata[f"true_{end}_time"]).timestamp() for end in ("start", "end")]
    assert true_times == [at, at + 2]
    if hours < 24:
        assert (root.start, report.notes) == (at + 0.125, [])
    else:
        assert "shifted times" in report.notes[0]


def test_a_trace_that_is_finished_two_days_later_stays_one_tree(rig, platform, monkeypatch):
    platform.tuning += (("max_request_spans", 2),)
    folder = rig.write([rig.trial()])
    rig.fail_spans(Reply(401), after=1)
    assert (rig.sync(folder).pending, len(platform.runs)) == (1, 2)

    rig.heal()
    platform.clock_ahead = timedelta(days=2)
    monkeypatch.setattr(runs, "time", SimpleNamespace(time=lambda: platform.now().timestamp()))
    report = rig.sync(folder)
    assert_complete(report, 1)
    assert "shifted times" in report.notes[0]
    rig.assert_holds_samples(1)


def test_a_copy_that_is_synced_days_later_finds_the_runs_under_their_earlier_ids(
    rig, platform, monkeypatch
):
    folder = rig.write(rig.trials(2))
    copy = shutil.copytree(folder, folder.with_name("copy"))
    assert_complete(rig.sync(folder), 2)
    platform.clock_ahead = timedelta(days=3)
    monkeypatch.setattr(runs, "time", SimpleNamespace(time=lambda: platform.now().timestamp()))
    assert_complete(rig.sync(copy), 2)
    rig.assert_holds_samples(2)


def test_ids_are_version_7_except_in_an_experiment_that_the_first_release_made(rig, platform):
    rig.deliver([rig.trial(run_id=new_run_id())])
    trial = rig.trial()
    folder = rig.write([trial])
    rig.begin_as_the_first_release(folder)
    assert_complete(rig.sync(folder), 1)
    assert_complete(rig.sync(folder, endpoint=f"{platform.url}/api"), 1)
    assert [UUID(run_id).version for run_id in platform.runs] == [7] * 4 + [5] * 4
    root = platform.roots()[1]
    assert UUID(root["id"]) == UUID(stable_id(root["session_id"], trial.start.trace_id), version=5)


@pytest.mark.parametrize("from_a_copy", [False, True])
def test_a_second_project_really_gets_the_run(rig, platform, from_a_copy):
    folder = rig.write(rig.trials(2))
    second = shutil.copytree(folder, folder.with_name("copy")) if from_a_copy else folder
    assert_complete(rig.sync(folder), 2)
    assert_complete(rig.sync(second, project="second"), 2)
    rig.assert_holds_samples(4)
    names = sorted(row.experiment for row in platform.rows())
    assert names == [f"{p}: refunds {rig.run_id}" for p in ("plurai", "plurai", "second", "second")]


@pytest.mark.parametrize("failures", [0, 1], ids=["by a conflict", "by a query"])
def test_what_a_copy_of_the_folder_sent_is_found_and_not_doubled(rig, failures):
    folder = rig.write(rig.trials(2))
    assert_complete(rig.sync(shutil.copytree(folder, folder.with_name("copy"))), 2)
    rig.fail_spans(Reply(500), times=failures)
    assert_complete(rig.sync(folder), 2)
    rig.assert_holds_samples(2)


@pytest.mark.parametrize("suffix", ["/api", "/api/v1"])
def test_another_address_for_the_same_project_doubles_nothing(rig, platform, suffix):
    folder = rig.deliver(rig.trials(2))
    report = rig.sync(folder, endpoint=platform.url + suffix)
    assert_complete(report, 2)
    assert report.experiment_urls["refunds"].startswith(f"{platform.url}/o/{TENANT}/")
    rig.assert_holds_samples(2)


@pytest.mark.parametrize("can_query", [True, False])
def test_runs_whose_answer_was_lost_are_found_by_a_query_or_by_conflicts(rig, platform, can_query):
    rig.fail_spans(STORE_THEN_DROP, times=1)
    if not can_query:
        lose_an_answer = platform.fault
        platform.fault = lambda r: Reply(403) if "query" in r.path else lose_an_answer(r)
    rig.deliver(rig.trials(3))
    rig.assert_holds_samples(3)
    assert (sum(map(platform.carries_spans, platform.requests)) == 1) == can_query


def test_an_accepted_batch_that_lists_errors_is_not_a_delivery(rig):
    rig.fail_spans(Reply(202, {"errors": [{"detail": "value too odd"}]}))
    report = rig.sync(rig.write([rig.trial()]))
    assert (report.delivered, report.rejected) == (0, 1)
    assert "value too odd" in report.rejections[0]


def test_a_count_beyond_the_range_of_a_score_is_sent_as_a_value(rig, platform):
    trial = rig.trial()
    trial.events[1].model_calls[0].input_tokens = 250_000
    trial.result.verdicts[0].score = 2 / 3
    rig.deliver([trial])
    feedback = {each["key"]: each for each in platform.feedback}
    assert (feedback["tokens"].get("score"), feedback["tokens"]["value"]) == (None, 250_050)
    assert feedback["answered"]["score"] == 0.6667


def test_scores_take_one_request_and_extend_retention(rig, platform):
    rig.deliver(rig.trials(3))
    assert len([r for r in platform.requests if b'"key":' in r.body]) == 1
    assert len(platform.extended_traces) == 3


def test_retention_stays_when_asked_and_the_destination_is_the_same(rig, platform):
    destination = rig.sink().destination
    rig.deliver([rig.trial()], extend_retention="false")
    rig.assert_holds_samples(1)
    assert not platform.extended_traces and rig.sink().destination == destination


def test_a_trial_with_no_experiment_goes_to_the_tracing_project(rig, platform):
    with rig.sink(project="shop") as sink:
        send_trial(sink, rig.trial())
    (project,) = platform.sessions.values()
    assert (project["name"], project["reference_dataset_id"]) == ("shop", None)
    assert (len(platform.runs), len(platform.feedback), platform.rows()) == (4, 6, [])


def test_feedback_that_is_stored_but_not_yet_listed_is_not_doubled_by_its_conflict(rig, platform):
    platform.keeps_repeated_feedback = False
    folder = rig.deliver(rig.trials(2))
    del platform.feedback[-1]
    platform.fault = lambda request: Reply(200, []) if "/feedback?" in request.target else None
    assert_complete(rig.sync(folder, endpoint=f"{platform.url}/api"), 2)
    rig.assert_holds_samples(2)


def test_feedback_waits_for_a_run_that_is_not_yet_taken_in(rig, platform):
    platform.fault = lambda request: Reply(404) if request.path == "/feedback" else None
    sink = rig.sink(extend_retention="false")
    replay(sink, rig.trial())
    assert [receipt.outcome for receipt in sink.flush(PATIENCE)] == ["accepted"]
    rig.heal()
    sink.close(PATIENCE)
    assert (len(platform.runs), len(platform.feedback)) == (4, 6)


def test_the_command_delivers_a_bench_and_prints_its_links(rig, platform):
    bench = write_bench("bench", ECHO, [scenario("s1"), scenario("s2")])
    run = run_bench(bench, "--trials", 2, "--require-delivery")
    assert run.code == 0, run.output
    assert run.summary["delivery"] == {
        "sink": "langsmith",
        "delivered": 4,
        "pending": 0,
        "rejected": 0,
    }
    (experiment,) = platform.sessions.values()
    pages = f"{platform.url}/o/{TENANT}"
    assert {trial["trace_url"] for trial in run.summary["trials"]} == {
        f"{pages}/projects/p/{experiment['id']}/r/{root['id']}?poll=true"
        for root in platform.roots()
    }
    dataset = f"{pages}/datasets/{experiment['reference_dataset_id']}"
    assert f"{dataset}/compare?selectedSessions={experiment['id']}" in run.output
    assert [row.scores["replied"] for row in platform.rows()] == [1] * 4


def test_the_command_says_when_it_shifted_times(rig):
    done = plurai("sync", rig.write([rig.trial(started_at=time.time() - 25 * 3600)]))
    assert done.returncode == 0 and "true_start_time" in done.stdout + done.stderr
