"""Reading a trace from LangSmith."""

from datetime import timedelta

import pytest

from tests.sinks.rig import send_trial


@pytest.mark.parametrize("has_v2", [True, False])
def test_a_trace_is_found_by_any_of_its_ids_in_the_project_or_its_experiments(
    rig, platform, has_v2
):
    platform.has_v2 = has_v2
    trials = [rig.trial("traced"), rig.trial("in an experiment")]
    sink = rig.sink()
    send_trial(sink, trials[0])
    rig.deliver(trials[1:])
    for trial, root in zip(trials, platform.roots(), strict=True):
        ids = [run["id"] for run in platform.runs.values() if run["trace_id"] == root["id"]]
        for wanted in (root["id"], ids[-1].upper(), trial.start.trace_id):
            runs = sink.read_trace(wanted)
            assert [run["id"] for run in runs] == ids
            assert runs[2]["outputs"] == {"output": "shipped on Monday"}


@pytest.mark.parametrize("has_v2", [True, False])
def test_a_month_old_trace_of_1500_runs_is_read_whole(rig, platform, has_v2):
    trial = rig.trial()
    sink = rig.sink()
    send_trial(sink, trial)
    root, _, tool, _ = platform.runs.values()
    for n in range(1496):
        platform.runs[str(n)] = tool | {"id": str(n)}
    platform.has_v2 = has_v2
    for run in platform.runs.values():
        run["start_time"] = (platform.now() - timedelta(days=30)).isoformat()
    assert len({run["id"] for run in sink.read_trace(root["id"])}) == 1500


def test_an_unknown_trace_or_one_of_another_project_is_empty(rig, platform):
    trial = rig.trial()
    rig.deliver([trial])
    for wanted in ("0" * 32, "../not an id?"):
        assert rig.sink().read_trace(wanted) == []
    assert rig.sink(project="other").read_trace(platform.roots()[0]["id"]) == []
    assert len(platform.sessions) == 1
