"""What Langfuse's own pages get to show."""

import json
import threading
from dataclasses import replace

import pytest
from opentelemetry import trace as otel

from plurai_observability.records.events import FaultEvent
from plurai_observability.testing.samples import new_run_id
from tests.sinks.langfuse_platform.fake import EARLY_V4, PROJECT_ID, V3, V4
from tests.support.benches import run_bench, scenario, write_bench

on_v4 = pytest.mark.parametrize("version", [V4])


@on_v4
def test_every_observation_can_be_filtered_by_what_its_trial_is(rig, platform):
    trial = rig.trial()
    trial.events.append(FaultEvent(owner="agent", message="boom", error_type="KeyError", turn=1))
    trial.result.status = "agent_raised"
    rig.deliver([trial], environment="Nightly")

    rows = {each.row["name"]: each.row for each in platform.observations}
    assert {name: (row["type"], row["level"]) for name, row in rows.items()} == {
        "late-order": ("CHAIN", "ERROR"),
        "turn 1": ("AGENT", "ERROR"),
        "get_order": ("TOOL", "DEFAULT"),
        "gpt-4o": ("GENERATION", "DEFAULT"),
        "agent fault": ("EVENT", "ERROR"),
    }
    assert rows["agent fault"]["statusMessage"] == "boom"
    assert rows["agent fault"]["metadata"]["error_type"] == "KeyError"
    assert rows["get_order"]["metadata"]["tool_call_id"] == "call-1"
    shared = {
        "sessionId": trial.start.thread_id,
        "traceName": "late-order",
        "tags": ["orders", "status:agent_raised"],
        "version": "v7.1",
        "release": "v7.1",
        "environment": "nightly",
    }
    for each in platform.observations:
        assert {name: each.row[name] for name in shared} == shared
        assert each.trace_metadata["run_id"] == rig.run_id
        assert each.experiment["id"] == platform.observations[0].experiment["id"]
    assert {score["environment"] for score in platform.stored_scores.values()} == {"nightly"}


@on_v4
def test_the_kinds_of_token_add_up_and_an_unreported_cost_is_left_to_langfuse(rig, platform):
    trial = rig.trial()
    (call,) = calls = trial.events[1].model_calls
    calls.append(replace(call, cached_tokens=None, cost=0.0))
    calls.append(replace(call, cached_tokens=1200))
    calls.append(replace(call, input_tokens=None, cached_tokens=None, output_tokens=None))
    rig.deliver([trial])
    rows = [each.row for each in platform.observations if each.row["type"] == "GENERATION"]
    assert [(row["usageDetails"], row["costDetails"]) for row in rows] == [
        ({"input": 100, "input_cached_tokens": 900, "output": 50, "total": 1050}, {}),
        ({"input": 1000, "output": 50, "total": 1050}, {"total": 0.0}),
        ({"input": 0, "input_cached_tokens": 1000, "output": 50, "total": 1050}, {}),
        ({}, {}),
    ]


@on_v4
def test_the_trace_shows_the_whole_conversation_and_ends_in_the_last_reply(rig, platform):
    short, long = rig.trial("short"), rig.trial("long")
    long.events.append(replace(long.events[1], index=2, user="Thanks", reply="Goodbye"))
    rig.deliver([short, long])
    rows = {each.row["name"]: each.row for each in platform.observations}
    assert rows["short"]["input"] == "Where is order o1?"
    assert rows["long"]["output"] == "Goodbye"
    assert json.loads(rows["long"]["input"]) == [
        {"role": "user", "content": "Where is order o1?"},
        {"role": "assistant", "content": "It left our warehouse."},
        {"role": "user", "content": "Thanks"},
    ]


@on_v4
def test_threads_too_long_for_a_session_id_stay_apart(rig, platform):
    trials = rig.trials(2)
    for number, trial in enumerate(trials):
        trial.start.thread_id = f"{'t' * 300}{number}"
    rig.deliver(trials)
    assert len({span.thread_id for span in platform.spans()}) == 2


@on_v4
def test_two_runs_are_experiments_on_one_dataset_with_the_ids_that_the_current_sdk_gives(
    rig, platform
):
    from langfuse import Langfuse

    later, dataset = new_run_id(), "réfunds"
    report = rig.sync(rig.write([rig.trial(set_id=dataset, trial=n) for n in (1, 2)]))
    rig.deliver([rig.trial(set_id=dataset, run_id=later)])

    links = [each.experiment for each in platform.observations if each.row["type"] == "CHAIN"]
    assert [link["name"] for link in links] == [
        f"{dataset} {rig.run_id} trial 1",
        f"{dataset} {rig.run_id} trial 2",
        f"{dataset} {later} trial 1",
    ]
    assert len({(link["dataset.id"], link["item.id"]) for link in links}) == 1
    for link in links:
        assert link["id"] == Langfuse._create_experiment_id(
            None, project_id=PROJECT_ID, dataset_id=link["dataset.id"], run_name=link["name"]
        )
        assert json.loads(link["metadata"])["agent_version"] == "v7.1"
        assert json.loads(link["item.expected_output"])["evals"][0]["name"] == "answered"
    page = f"{platform.url}/project/{PROJECT_ID}/experiments/results?baseline={links[0]['id']}"
    assert report.experiment_urls == {dataset: page}


@pytest.mark.parametrize("version", [V3])
def test_on_v3_each_trial_number_is_a_dataset_run(rig, platform):
    report = rig.sync(rig.write(rig.trials(1, each=2)))
    assert [(row["runName"], row["metadata"]["trial"]) for row in platform.run_items] == [
        (f"refunds {rig.run_id} trial {n}", n) for n in (1, 2)
    ]
    assert not any(each.experiment for each in platform.observations)
    page = f"{platform.url}/project/{PROJECT_ID}/datasets/{platform.datasets['refunds']['id']}"
    assert report.experiment_urls == {"refunds": page}


@on_v4
def test_the_sdk_starts_no_queue_and_takes_no_tracer_provider(rig):
    provider = otel.get_tracer_provider()
    rig.deliver([rig.trial()])
    assert otel.get_tracer_provider() is provider
    assert not [t for t in threading.enumerate() if type(t).__module__.startswith("langfuse")]


SHOP = """
import plurai

def get_order(order_id):
    raise RuntimeError("the real tool ran")

@plurai.mock("get_order")
def mocked_order(order_id):
    return {"order": order_id, "status": "shipped"}

def invoke_agent(payload, config):
    order = plurai.mock_wrap(get_order)(order_id=payload["messages"][-1]["content"])
    return f"{order['order']} has {order['status']}"
"""


@pytest.mark.parametrize("version", [V4, EARLY_V4, V3])
def test_a_bench_run_from_the_command_line_arrives_whole(platform):
    evals = [{"name": "names o2", "reply_contains": "o2"}]
    scenarios = [scenario("right", ["o1", "o2"], evals), scenario("wrong", ["o3", "o4"], evals)]
    flags = ("--trials", 2, "--agent-version", "abc123", "--require-delivery")
    run = run_bench(write_bench("bench", SHOP, scenarios), *flags, env=platform.environment())

    delivery = {"sink": "langfuse", "delivered": 4, "pending": 0, "rejected": 0}
    assert (run.code, run.summary["delivery"]) == (1, delivery), run.output
    rows = {row.trace_id: row for row in platform.rows()}
    assert len(rows) == 4 and len({row.experiment for row in rows.values()}) == 2
    for trial in run.summary["trials"]:
        transcript = run.transcript(trial["scenario_id"], trial["trial"])
        trace_id, passed = transcript["trace_id"], trial["scenario_id"] == "right"
        assert trial["trace_url"] == f"{platform.url}/project/{PROJECT_ID}/traces/{trace_id}"
        assert rows[trace_id].scores["names o2"] == rows[trace_id].scores["passed"] == passed
        spans = [span for span in platform.spans() if span.trace_id == trace_id]
        assert [span.name for span in spans if span.kind == "tool"] == ["get_order"] * 2
        assert {span.thread_id for span in spans} == {transcript["thread_id"]}
    assert {each.row["version"] for each in platform.observations} == {"abc123"}
    assert all("o2" in s.comment for s in platform.scores() if (s.name, s.value) == ("names o2", 0))


@on_v4
def test_trials_are_where_production_judges_skip_them_and_name_their_items_version(
    rig, platform, monkeypatch
):
    monkeypatch.setenv("LANGFUSE_TRACING_ENVIRONMENT", "production")
    rig.deliver([rig.trial("new")])
    rig.deliver([rig.trial("new", run_id=new_run_id())])
    begun = rig.write([rig.trial("begun", run_id=new_run_id())])
    rig.begin_as_the_first_release(begun)
    assert rig.sync(begun).delivered == 1
    rig.record_live(rig.sink(), "live")

    assert {(o.row["traceName"], o.row["environment"]) for o in platform.observations} == {
        ("new", "sdk-experiment"),
        ("begun", "simulation"),
        ("chat-live", "production"),
    }
    versions = [
        o.experiment["item.version"] for o in platform.observations if o.row["name"] == "new"
    ]
    assert versions == [next(iter(platform.dataset_items.values()))["version"]] * 2
