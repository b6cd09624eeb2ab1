"""Checks on a real Arize AX space what the fake assumes. It leaves a project and a dataset there.

PLURAI_LIVE_TESTS=1 ARIZE__SPACE_ID=… ARIZE__API_KEY=… pytest tests/sinks/arize/test_live_ax.py
"""

import time

import pytest

from plurai.observability import ArizeSink, ArizeSinkConfig
from plurai_arize.ax_api import AxApi
from plurai_observability.bridge.delivery.run import Delivery
from plurai_observability.testing.samples import new_run_id, sample_trial, write_run
from tests.sinks.rig import PATIENCE, SAMPLE_SCORES, SAMPLE_SPANS, assert_complete


@pytest.mark.live
@pytest.mark.timeout(900)
def test_a_run_reaches_a_real_space(tmp_path):
    run_id = new_run_id()
    config = ArizeSinkConfig(project="plurai-live-test", dataset=f"plurai-live-test {run_id}")
    if not config.space_id:
        pytest.skip("needs ARIZE__SPACE_ID and ARIZE__API_KEY")
    trials = [sample_trial(run_id, trial=number) for number in (1, 2)]
    with ArizeSink(config) as sink:
        assert sink.check() is None
        assert_complete(Delivery(write_run(tmp_path / "run", trials), sink).finish(PATIENCE), 2)

        api = AxApi(sink.http, config.ax_url("api"), config.api_key.get_secret_value())
        dataset_id = api.id_of("datasets", config.dataset, space_id=config.space_id)
        (experiment,) = api.rows("experiments", "experiments", dataset_id=dataset_id)
        runs = list(api.rows(f"experiments/{experiment['id']}/runs", "experiment_runs"))
        assert {run["result.trace.id"] for run in runs} == {t.start.trace_id for t in trials}
        assert [run["eval.passed.score"] for run in runs] == [1, 1]

        deadline = time.monotonic() + PATIENCE
        while len(spans := sink.read_trace(trials[0].start.trace_id)) < SAMPLE_SPANS:
            assert time.monotonic() < deadline, "AX does not show the trace"
            time.sleep(5)
    (root,) = (span for span in spans if not span.get("parent_id"))
    assert {each["name"] for each in root.get("evaluations") or ()} == set(SAMPLE_SCORES)
