"""Whatever the platform or the process does, nothing is lost and nothing is doubled."""

import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from plurai_observability.bridge.delivery.queue import replay
from plurai_observability.bridge.delivery.run import Delivery
from plurai_observability.store.reader import RunStore
from tests.sinks.fake_server import DRIP, DROP, HANG, HTML, STORE_THEN_DROP, STORE_THEN_HANG, Reply
from tests.sinks.rig import PATIENCE, SAMPLE_SPANS, assert_complete, only, send_trial

TOO_LARGE = Reply(413, "<html><h1>413 Request Entity Too Large</h1></html>", HTML)


class FailureTests:
    def test_200_trials_come_through_an_outage(self, rig):
        folder = rig.write(rig.trials(50, each=4))
        failed, long_enough = [], threading.Event()

        def outage_after_the_first_spans(request):
            if not any(map(rig.platform.carries_spans, rig.server.requests[:-1])):
                return None
            failed.append(request)
            if len(failed) >= 6:
                long_enough.set()
            return Reply(503, "down for maintenance")

        rig.server.fault = outage_after_the_first_spans
        delivery = Delivery(folder, rig.sink())
        delivery.start()
        assert long_enough.wait(PATIENCE)
        report = delivery.finish(0)
        assert report.pending >= 150 and not report.dataset_synced
        assert "503" in report.problem

        rig.heal()
        assert_complete(rig.sync(folder), 200)
        rig.assert_holds_samples(200)

    def test_200_trials_come_through_random_failures(self, rig):
        faults = [Reply(500), Reply(502), Reply(503), Reply(429), DROP, STORE_THEN_DROP]
        chance, met = random.Random(3), []

        def sometimes(request):
            # Few requests carry spans, so they must fail more often for the test to mean much.
            early_spans = rig.platform.carries_spans(request) and len(met) < 12
            if chance.random() < ((1 if len(met) < 4 else 0.5) if early_spans else 0.03):
                met.extend(filter(rig.platform.carries_spans, [request]))
                return chance.choice(faults)
            return None

        rig.server.fault = sometimes
        rig.deliver(rig.trials(50, each=4))
        assert met
        rig.heal()
        rig.assert_holds_samples(200)

    def test_200_trials_come_through_sigkill_and_a_sync(self, rig):
        folder = rig.write(rig.trials(50, each=4))
        rig.fail_spans(STORE_THEN_HANG, after=1)
        with rig.sync_in_a_process(folder) as process:
            try:
                while not rig.server.hanging.wait(0.05):
                    assert process.poll() is None
            finally:
                process.kill()
        rig.heal()
        assert_complete(rig.sync(folder), 200)
        rig.assert_holds_samples(200)

    def test_two_syncs_at_once_send_everything_once(self, rig):
        folder = rig.write(rig.trials(5))
        deliveries = [Delivery(folder, rig.sink()) for _ in range(2)]
        with ThreadPoolExecutor() as pool:
            for report in pool.map(lambda delivery: delivery.finish(PATIENCE), deliveries):
                assert_complete(report, 5)
        rig.assert_holds_samples(5)
        assert len(rig.platform.spans()) == 5 * SAMPLE_SPANS

    def test_losing_the_answer_to_each_kind_of_write_doubles_nothing(self, rig):
        dropped = set()

        def drop_the_first_of_each_kind(request):
            # Ids in the path would make every request a kind of its own.
            words = [
                part for part in request.path.split("/") if re.fullmatch(r"[a-z_-]+|v\d", part)
            ]
            kind = (request.method, *words)
            if request.method == "GET" or kind in dropped:
                return None
            dropped.add(kind)
            return STORE_THEN_DROP

        rig.server.fault = drop_the_first_of_each_kind
        rig.deliver(rig.trials(2, each=2))
        assert dropped
        rig.heal()
        rig.assert_holds_samples(4)

    def test_a_30_mb_result_is_cut_until_it_is_accepted(self, rig):
        size = 30_000_000
        rig.server.fault = lambda request: TOO_LARGE if len(request.body) > 200_000 else None
        folder = rig.deliver([rig.trial("big", tool_result="x" * size), rig.trial("small")])
        rig.assert_holds_samples(2)
        (big,) = (span for span in rig.platform.spans() if "x" * 10_000 in span.text)
        assert f"[cut: {size} characters in full]" in big.text
        with RunStore(folder) as store:
            assert len(store.trial(1).events[0].result) == size

    @pytest.mark.parametrize("status", [400, 422])
    def test_one_refused_trial_is_rejected_alone_until_the_next_sync(self, rig, status):
        trials = rig.trials(7)
        trials[4].events[0].result = "POISON"
        refusal = Reply(status, {"detail": "cannot take that value"})
        rig.fail_spans(refusal, when=lambda request: b"POISON" in request.body)
        folder = rig.write(trials)
        report = rig.sync(folder)
        assert (report.delivered, report.pending, report.rejected) == (6, 0, 1), report
        (line,) = report.rejections
        assert line.startswith("s4 trial 1") and "cannot take that value" in line
        rig.assert_holds_samples(6)

        rig.heal()
        assert_complete(rig.sync(folder), 7)
        rig.assert_holds_samples(7)

    @pytest.mark.parametrize(
        "answer",
        [Reply(200, "<html>Sign in</html>", HTML), Reply(302, "", {"location": "/login"})],
        ids=["html", "redirect"],
    )
    def test_a_login_page_is_not_a_delivery(self, rig, answer):
        def login_wall(request):
            if request.path == "/login":
                return Reply(200, "<html>Sign in</html>", HTML)
            if not rig.platform.carries_spans(request):
                return None
            # A second try shows that the first did not count. Refusing it ends the wait.
            if any(map(rig.platform.carries_spans, rig.server.requests[:-1])):
                return Reply(401)
            return answer

        rig.server.fault = login_wall
        report = rig.sync(rig.write([rig.trial()]))
        assert (report.delivered, report.pending) == (0, 1), report

    @pytest.mark.parametrize("fault", [HANG, DRIP], ids=["silent", "dripping"])
    def test_every_call_returns_though_the_server_never_finishes_answering(self, rig, fault):
        rig.server.fault = lambda request: fault
        sink = rig.sink()
        replay(sink, rig.trial())
        assert [receipt.outcome for receipt in sink.flush(0.2)] == ["retry"]
        assert sink.check(0.1)
        sink.close(0.1)
        report = rig.sync(rig.write([rig.trial()]), timeout=0.2)
        assert (report.delivered, report.pending) == (0, 1) and report.problem

    def test_waits_as_long_as_it_is_told(self, rig):
        met = rig.fail_spans(Reply(429, "slow down", {"Retry-After": "1"}), times=1)
        rig.deliver([rig.trial()])
        following = rig.server.requests[rig.server.requests.index(met[0]) + 1]
        assert following.at - met[0].at >= 1
        rig.assert_holds_samples(1)

    def test_a_refused_key_stops_delivery_names_the_setting_and_loses_nothing(self, rig):
        echo = Reply(401, {"detail": f"bad key {rig.platform.secret}"})
        rig.server.fault = lambda request: echo
        folder = rig.write(rig.trials(3))
        report = rig.sync(folder)
        assert (report.pending, report.rejected) == (3, 0)
        assert len(rig.server.requests) <= 4
        for problem in (report.problem, rig.sink().check(PATIENCE)):
            assert rig.platform.credential in problem and rig.platform.secret not in problem

        rig.heal()
        assert rig.sink().check(PATIENCE) is None
        assert_complete(rig.sync(folder), 3)
        rig.assert_holds_samples(3)

    def test_a_bare_sink_logs_a_failure_and_tries_again_at_close(self, rig, caplog):
        rig.server.fault = lambda request: Reply(503)
        sink = rig.sink()
        send_trial(sink, rig.trial())
        assert "not delivered yet" in caplog.text
        rig.heal()
        sink.close(PATIENCE)
        assert len(rig.platform.spans()) == SAMPLE_SPANS
        assert only(rig.platform.scores(), name="passed").value == 1
