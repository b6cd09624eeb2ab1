"""Items cost a request each, under a low rate limit."""

import pytest

from plurai_observability.bridge.protocol import RunView
from plurai_observability.testing.samples import new_run_id
from tests.sinks.fake_server import Reply
from tests.sinks.langfuse_platform.fake import V4
from tests.sinks.rig import PATIENCE


def run_of(trials):
    items = [trial.start.item for trial in trials]
    return RunView(run_id=new_run_id(), started_at=0, items=items)


def test_a_later_run_writes_only_what_was_edited_or_archived(rig, platform, sink):
    trials = rig.trials(105)
    for trial in trials:
        trial.start.item.input["world"] = {"total": 40.0, "count": 2, "rate": 0.5}
    assert sink.sync_dataset(run_of(trials), PATIENCE).problem is None
    first, *_, last = platform.dataset_items.values()
    first["status"] = "ARCHIVED"
    platform.datasets["refunds"]["description"] = "Written by the team"
    trials[-1].start.item.input["world"]["total"] = 41.0
    platform.requests.clear()

    assert rig.sink().sync_dataset(run_of(trials), PATIENCE).problem is None
    written = [request.json["id"] for request in platform.posts("dataset-items")]
    assert written == [first["id"], last["id"]]
    assert (first["status"], last["input"]["world"]["total"]) == ("ACTIVE", 41)
    assert platform.datasets["refunds"]["description"] == "Written by the team"


@pytest.mark.parametrize("version", [V4])
def test_one_scenario_of_a_large_dataset_does_not_read_all_of_it(rig, platform):
    rig.deliver([rig.trial("first")])
    (item,) = platform.dataset_items.values()
    platform.dataset_items |= {str(n): item | {"id": str(n)} for n in range(1000)}
    platform.requests.clear()
    rig.deliver([rig.trial("second", run_id=new_run_id())])
    assert [r.method for r in platform.requests if "dataset-items" in r.path] == ["GET", "POST"]
    assert len(platform.items()) == 1002


@pytest.mark.parametrize("version", [V4])
def test_a_sync_stopped_by_the_rate_limit_goes_on_where_it_was(rig, platform):
    def five_at_a_time(request):
        asked = sum("dataset" in each.path for each in platform.requests)
        return Reply(429, "slow down") if "dataset" in request.path and asked % 6 == 0 else None

    platform.fault = five_at_a_time
    rig.deliver(rig.trials(18))
    rig.assert_holds_samples(18)
    # The dataset, one page and 18 items, and three refusals.
    assert sum("dataset" in request.path for request in platform.requests) == 23


def test_a_dataset_deleted_halfway_is_made_anew(rig, platform):
    def delete_it(request):
        if len(platform.posts("dataset-items")) == 2 and len(platform.posts("v2/datasets")) == 1:
            platform.datasets.clear()
            platform.dataset_items.clear()

    platform.fault = delete_it
    rig.deliver(rig.trials(3))
    assert len(platform.items()) == 3 and len(platform.posts("v2/datasets")) == 2
    rig.assert_holds_samples(3)
