"""Against a real project, which these tests write to. See docs/platforms/langfuse.md."""

import time
from pathlib import Path

import pytest

from plurai.observability import LangfuseSink, LangfuseSinkConfig
from plurai.testing import SinkConformance
from plurai_langfuse.rest import Rest
from plurai_observability.bridge.delivery.queue import replay
from plurai_observability.bridge.delivery.run import Delivery
from plurai_observability.testing.samples import new_run_id, sample_trial, write_run
from tests.sinks.rig import PATIENCE, SAMPLE_SCORES, SAMPLE_SPANS, assert_complete

pytestmark = pytest.mark.live
DATASET = "plurai-live-tests"


@pytest.fixture
def sink():
    with LangfuseSink(LangfuseSinkConfig(dataset=DATASET, environment=DATASET)) as sink:
        yield sink


def eventually(read, count):
    """Slowly, to stay under the cloud's rate limit."""
    deadline = time.monotonic() + PATIENCE
    while len(found := read()) < count and time.monotonic() < deadline:
        time.sleep(5)
    return found


class TestLiveLangfuse(SinkConformance):
    pass


def test_the_keys_are_accepted_and_wrong_ones_are_not(sink):
    assert sink.check(60) is None
    with LangfuseSink(LangfuseSinkConfig(secret_key="sk-lf-not-a-key")) as wrong:
        assert "LANGFUSE__SECRET_KEY" in wrong.check(60)


def test_a_trial_can_be_read_back_with_its_tokens_and_scores(sink):
    trial = sample_trial(new_run_id())
    trace_id = trial.start.trace_id
    assert_complete(Delivery(write_run(Path("run"), [trial]), sink).finish(PATIENCE), 1)

    rows = eventually(lambda: sink.read_trace(trace_id, 60), SAMPLE_SPANS)
    assert sorted(row["type"] for row in rows) == ["AGENT", "CHAIN", "GENERATION", "TOOL"]
    assert sum((row["usageDetails"] or {}).get("total", 0) for row in rows) == 1050
    rest = Rest(sink)

    def read_scores():
        if rest.get("health")["version"].startswith("3."):
            return rest.get(f"traces/{trace_id}")["scores"]
        return rest.get("v3/scores", traceId=trace_id)["data"]

    scores = eventually(read_scores, len(SAMPLE_SCORES))
    assert {score["name"]: score["value"] for score in scores} == pytest.approx(SAMPLE_SCORES)


def test_a_trial_handed_in_twice_is_found_by_read_back_and_not_doubled(sink):
    trial = sample_trial(new_run_id())
    replay(sink, trial)
    assert [receipt.outcome for receipt in sink.flush(PATIENCE)] == ["delivered"]
    eventually(lambda: sink.read_trace(trial.start.trace_id, 60), SAMPLE_SPANS)
    replay(sink, trial)
    sink.close(PATIENCE)
    assert len(sink.read_trace(trial.start.trace_id, 60)) == SAMPLE_SPANS
