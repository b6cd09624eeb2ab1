"""The tests of every sink, against the real Phoenix."""

import random

import pytest

from tests.sinks import suite
from tests.sinks.fake_server import DROP, STORE_THEN_DROP, STORE_THEN_HANG, Reply
from tests.sinks.rig import assert_complete

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("phoenix")]


class TestPhoenix(suite.SinkSuite):
    # Phoenix is slow to store 200 trials, so one run meets all three of these troubles.
    test_200_trials_come_through_sigkill_and_a_sync = None
    test_200_trials_come_through_an_outage = None
    test_200_trials_come_through_random_failures = None

    def test_200_trials_come_through_sigkill_an_outage_and_random_failures(self, rig):
        trials = rig.trials(50, each=4)
        # Each score costs Phoenix a request of its own, so only one trial in four has any.
        unscored = [trial for trial in trials if trial.start.trial > 1]
        for trial in unscored:
            trial.result.status = "not_measured"
        folder = rig.write(trials)
        rig.fail_spans(STORE_THEN_HANG, after=1)
        with rig.sync_in_a_process(folder) as process:
            try:
                while not rig.server.hanging.wait(0.05):
                    assert process.poll() is None
            finally:
                process.kill()

        refused = []
        faults = [Reply(500), Reply(502), Reply(503), Reply(429), DROP, STORE_THEN_DROP]
        chance, met = random.Random(3), []

        def an_outage_and_then_bad_luck(request):
            carries_spans = rig.platform.carries_spans(request)
            if (refused or carries_spans) and len(refused) < 6:
                refused.append(request)
                return Reply(503, "down for maintenance")
            if chance.random() < (0.5 if carries_spans and len(met) < 30 else 0.02):
                met.append(request)
                return chance.choice(faults)
            return None

        rig.server.fault = an_outage_and_then_bad_luck
        assert_complete(rig.sync(folder), 200)
        assert len(refused) == 6 and len(met) > 5
        rig.assert_holds_samples(200, unscored={trial.start.trace_id for trial in unscored})
