"""Against a real account: PLURAI_LIVE_TESTS=1 and BRAINTRUST__API_KEY. Its data stays there."""

import os
import time
from pathlib import Path

import pytest

from plurai.observability import BraintrustSink, BraintrustSinkConfig
from plurai_observability.bridge.delivery.run import Delivery
from plurai_observability.testing.samples import new_run_id, sample_trial, write_run
from tests.sinks.rig import PATIENCE, SAMPLE_SPANS, assert_complete, send_trial

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif("BRAINTRUST__API_KEY" not in os.environ, reason="needs BRAINTRUST__API_KEY"),
]
ROWS = SAMPLE_SPANS + 2


@pytest.mark.parametrize("in_an_experiment", [True, False])
def test_a_trial_that_is_sent_twice_is_stored_once_with_its_scores(in_an_experiment):
    trial = sample_trial(new_run_id(), started_at=time.time() - 25 * 3600)
    with BraintrustSink(BraintrustSinkConfig(project="plurai-live-tests")) as sink:
        assert sink.check(PATIENCE) is None
        for folder in map(Path, ("run", "copy")):
            if in_an_experiment:
                assert_complete(Delivery(write_run(folder, [trial]), sink).finish(PATIENCE), 1)
            else:
                send_trial(sink, trial)
        # The cheaper plans allow about 20 queries a minute.
        for _ in range(8):
            if len(rows := sink.read_trace(trial.start.trace_id)) >= ROWS:
                break
            time.sleep(15)
    assert len(rows) == ROWS
    assert rows[0]["scores"] == {"answered": 1, "passed": 1}
    assert rows[0]["metrics"]["start"] == pytest.approx(trial.start.started_at, abs=0.001)
    assert bool(rows[0].get("origin")) == in_an_experiment
    assert sum(row["metrics"].get("prompt_tokens") or 0 for row in rows) == 1000
