"""Against a real workspace: PLURAI_LIVE_TESTS=1 and LANGSMITH__API_KEY. Its data stays there."""

import os
import time
from pathlib import Path

import pytest

from plurai.observability import LangSmithSink, LangSmithSinkConfig
from plurai_langsmith.api import Api
from plurai_observability.bridge.delivery.run import Delivery
from plurai_observability.testing.samples import new_run_id, sample_trial, write_run
from tests.sinks.rig import PATIENCE, SAMPLE_SCORES, SAMPLE_SPANS, assert_complete

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif("LANGSMITH__API_KEY" not in os.environ, reason="needs LANGSMITH__API_KEY"),
]
NAME = "plurai-live-tests"


def eventually(read, count):
    deadline = time.monotonic() + 120
    while len(found := read()) < count and time.monotonic() < deadline:
        time.sleep(5)
    assert len(found) == count
    return found


@pytest.mark.parametrize("hours_old", [0, 25])
def test_a_run_that_is_sent_twice_is_stored_once_with_its_scores(hours_old):
    config = LangSmithSinkConfig(project=NAME, dataset=NAME)
    trial = sample_trial(new_run_id(), started_at=time.time() - 10 - hours_old * 3600)
    trial.start.item.input["edited_by"] = trial.start.run_id
    api = Api(config)
    with LangSmithSink(config) as sink:
        assert sink.check(PATIENCE) is None
        for folder in ("run", "copy"):
            assert_complete(Delivery(write_run(Path(folder), [trial]), sink).finish(PATIENCE), 1)
        root, *_, model = eventually(lambda: sink.read_trace(trial.start.trace_id), SAMPLE_SPANS)
    assert model["prompt_tokens"] == 1000
    feedback = eventually(lambda: api.get("/feedback", run=root["id"]), len(SAMPLE_SCORES))
    assert {each["key"]: each["score"] for each in feedback} == SAMPLE_SCORES
    dataset = api.named("/datasets", NAME)["id"]
    (example,) = api.get("/examples", dataset=dataset, id=root["reference_example_id"])
    assert example["inputs"]["edited_by"] == trial.start.run_id
    api.close()
