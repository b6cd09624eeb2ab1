"""Langfuse keeps repeats and shows things late. Everything must still be there once."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from plurai_observability.bridge.delivery.queue import replay
from plurai_observability.records.events import ToolEvent
from plurai_observability.records.trials import Verdict
from tests.sinks.fake_server import DROP, STORE_THEN_DROP, STORE_THEN_HANG, Reply
from tests.sinks.langfuse_platform.fake import API, EARLY_V4, V3, V4
from tests.sinks.rig import PATIENCE, SAMPLE_SPANS, assert_complete, only
from tests.support.benches import wait_until

on_every_generation = pytest.mark.parametrize("version", [V4, EARLY_V4, V3])
SCORE_ROUTES = (f"{API}/scores", f"{API}/ingestion")


def fail_once(platform, paths, fault, *, after=0, then=lambda: None):
    posts = []

    def decide(request):
        if request.method != "POST" or request.path not in paths:
            return None
        posts.append(request)
        if len(posts) == after + 2:
            then()
        return fault if len(posts) == after + 1 else None

    platform.fault = decide


def ingest_slowly(platform):
    platform.delay, platform.tuning = 0.6, (("settle_seconds", PATIENCE),)


def test_spans_still_in_the_servers_queue_are_waited_for_and_not_sent_again(rig, platform):
    ingest_slowly(platform)
    rig.fail_spans(STORE_THEN_DROP, times=1)
    rig.deliver(rig.trials(3))
    assert len(platform.posts("otel/v1/traces")) == 1
    rig.assert_holds_samples(3)


def test_of_a_trace_read_back_in_pages_only_the_missing_spans_are_sent_again(rig, platform):
    trial = rig.trial()
    trial.events[:0] = [ToolEvent(turn=1, tool="ping") for _ in range(1500 - SAMPLE_SPANS)]
    platform.tuning += (("max_request_spans", 1200),)
    lost = rig.fail_spans(DROP, after=1, times=1)
    rig.deliver([trial])
    spans = platform.spans()
    assert lost and len(spans) == len({span.id for span in spans}) == 1500


@pytest.mark.parametrize("version", [V4])
def test_a_healthy_delivery_fits_the_clouds_smallest_rate_limit(rig, platform):
    platform.delay = 0
    rig.deliver(rig.trials(25, each=4))
    general = [r for r in platform.requests if not ("dataset" in r.path or "otel" in r.path)]
    paths = Counter(request.path.removeprefix(API) for request in general)
    assert paths.keys() == {"/health", "/projects", "/scores", "/v2/observations"}
    # The plan allows 30 a minute, and these are 100 trials.
    assert paths.total() <= 15


@pytest.mark.parametrize("version", [V4])
def test_a_partial_success_is_not_a_delivery(rig, platform):
    partial = Reply(200, {"partialSuccess": {"rejectedSpans": 4, "errorMessage": "too odd"}})
    rig.fail_spans(partial)
    report = rig.sync(rig.write([rig.trial()]))
    assert (report.delivered, report.rejected) == (0, 1) and "too odd" in report.rejections[0]


@on_every_generation
def test_scores_sent_again_on_another_day_are_not_doubled(rig, platform):
    def midnight():
        platform.days_later = 1

    fail_once(platform, SCORE_ROUTES, STORE_THEN_DROP, then=midnight)
    rig.deliver(rig.trials(2))
    assert platform.days_later
    rig.assert_holds_samples(2)


def test_a_score_is_dated_at_its_traces_end(rig, platform):
    began = datetime(2026, 3, 1, 9, tzinfo=UTC)
    rig.deliver([rig.trial(started_at=began.timestamp())])
    dates = {score["at"] for score in platform.stored_scores.values() if "traceId" in score}
    assert dates == {began.replace(second=1)}


@on_every_generation
def test_a_refused_score_rejects_its_own_trial_until_the_next_sync(rig, platform):
    trials = rig.trials(5)
    trials[3].result.verdicts[0].comment = "POISON"
    platform.refuses_score = lambda score: score.get("comment") == "POISON"
    folder = rig.write(trials)
    report = rig.sync(folder)
    assert (report.delivered, report.rejected) == (4, 1)
    assert report.rejections[0].startswith("s3 trial 1") and "Invalid score" in report.rejections[0]

    platform.refuses_score = lambda score: False
    assert_complete(rig.sync(folder), 5)
    rig.assert_holds_samples(5)


@pytest.mark.parametrize("version", [V4])
def test_scores_beyond_a_megabyte_go_in_several_requests_with_whole_comments(rig, platform):
    trial, comment = rig.trial(), "語" * 9000
    trial.result.verdicts = [
        Verdict(name=f"check {n}", passed=True, score=1, comment=comment) for n in range(60)
    ]
    rig.deliver([trial])
    assert [score.comment for score in platform.scores()].count(comment) == 60
    assert only(platform.scores(), name="passed").value == 1


@pytest.mark.parametrize("version", [V3])
class TestDatasetRuns:
    def test_a_row_still_in_the_servers_queue_is_waited_for(self, rig, platform):
        ingest_slowly(platform)
        fail_once(platform, [f"{API}/dataset-run-items"], STORE_THEN_DROP, after=1)
        rig.deliver(rig.trials(4))
        assert len(platform.posts("dataset-run-items")) == 4
        rig.assert_holds_samples(4)

    def test_a_row_that_never_arrived_is_sent_again(self, rig, platform):
        fail_once(platform, [f"{API}/dataset-run-items"], DROP)
        rig.deliver(rig.trials(2))
        rig.assert_holds_samples(2)

    def test_a_kill_while_linking_doubles_no_row(self, rig, platform):
        platform.delay, platform.tuning = 0.5, (("settle_seconds", 0.5),)
        folder = rig.write(rig.trials(120))
        fail_once(platform, [f"{API}/dataset-run-items"], STORE_THEN_HANG, after=110)
        with rig.sync_in_a_process(folder) as process:
            try:
                while not platform.hanging.wait(0.05):
                    assert process.poll() is None
            finally:
                process.kill()
        assert_complete(rig.sync(folder), 120)
        rig.assert_holds_samples(120)

    def test_an_item_archived_during_the_run_rejects_its_trial_alone(self, rig, platform):
        def archive(request):
            if platform.carries_spans(request):
                next(iter(platform.dataset_items.values()))["status"] = "ARCHIVED"

        platform.fault = archive
        report = rig.sync(rig.write(rig.trials(3)))
        assert (report.delivered, report.rejected) == (2, 1), report
        assert "archived" in report.rejections[0]

    def test_a_failure_inside_a_207_is_an_outage(self, rig, platform):
        failed = Reply(207, {"successes": [], "errors": [{"id": "e", "status": 500}]})
        fail_once(platform, SCORE_ROUTES, failed)
        sink = rig.sink()
        replay(sink, rig.trial())
        # The scores are sent once the spans have been read back.
        wait_until(lambda: [receipt.outcome for receipt in sink.flush(PATIENCE)] == ["retry"])
        sink.close(PATIENCE)
        rig.assert_holds_samples(1)


def test_spans_that_were_acknowledged_and_then_dropped_are_sent_again(rig):
    dropped = rig.fail_spans(Reply(200, {}), times=1)
    rig.deliver(rig.trials(5))
    assert dropped
    rig.assert_holds_samples(5)
