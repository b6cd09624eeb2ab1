"""What is particular to Braintrust about datasets and experiments."""

import subprocess
import time

from plurai_observability.bridge import RunView
from plurai_observability.testing.samples import new_run_id
from tests.sinks.fake_server import Reply
from tests.sinks.rig import PATIENCE


def asking(rig, question, scenario_id="s0"):
    item = rig.trial(scenario_id).start.item
    item.input = {"user": {"script": [question]}}
    return item


def sync(rig, items, run_id=None, **fields):
    run = RunView(run_id=run_id or new_run_id(), started_at=0, items=items, **fields)
    synced = rig.sink().sync_dataset(run, PATIENCE)
    assert synced.problem is None
    return synced


def versions(platform):
    return [each.get("dataset_version") for each in platform.objects["experiment"].values()]


def test_each_experiment_names_the_version_it_played_and_only_edits_make_one(rig, platform):
    platform.largest_page = 1
    for question in ("First", "First", "Edited", "Edited", "First"):
        untagged = asking(rig, "Other", "s1")
        untagged.tags = []
        sync(rig, [asking(rig, question), untagged])
    a, b, c, d, e = versions(platform)
    assert a == b < c == d < e == platform.held("dataset")[-1][1]["_xact_id"]
    assert "First" in platform.items()[-1].text


def test_an_experiment_that_gains_a_scenario_moves_to_the_new_version(rig, platform):
    items = [asking(rig, "First"), asking(rig, "Second", "s1")]
    sync(rig, items[:1], rig.run_id)
    sync(rig, items, rig.run_id)
    assert versions(platform) == [platform.held("dataset")[1][1]["_xact_id"]]


def test_a_dataset_that_does_not_yet_show_its_rows_is_linked_without_a_version(rig, platform):
    platform.fault = lambda request: Reply(200, {"events": []}) if "fetch" in request.path else None
    rig.deliver([rig.trial()])
    rig.assert_holds_samples(1)
    assert versions(platform) == [None]


def test_an_edit_keeps_the_metadata_that_a_user_added(rig, platform):
    sync(rig, [asking(rig, "First")])
    platform.held("dataset")[0][1]["metadata"]["owner"] = "billing"
    sync(rig, [asking(rig, "Edited")])
    (item,) = platform.items()
    assert "Edited" in item.text and "billing" in item.text


def test_the_last_sync_of_a_run_undoes_no_newer_edit(rig, platform):
    begun = sync(rig, [asking(rig, "First")], rig.run_id)
    sync(rig, [asking(rig, "Edited")])
    sync(rig, [asking(rig, "First")], rig.run_id, experiments=begun.experiments, final=True)
    assert "Edited" in platform.items()[0].text


def test_many_items_are_split_and_not_cut_for_a_server_with_a_low_limit(rig, platform):
    platform.fault = lambda request: Reply(413) if len(request.body) > 20_000 else None
    sync(rig, [asking(rig, "q" * 500, f"s{n}") for n in range(120)])
    assert ["q" * 500 in item.text for item in platform.items()] == [True] * 120


def test_a_run_sent_to_a_second_dataset_gets_a_second_experiment(rig, platform):
    folder = rig.deliver([rig.trial()])
    assert rig.sync(folder, dataset="nightly").delivered == 1
    linked = [each["dataset_id"] for each in platform.objects["experiment"].values()]
    assert linked == list(platform.objects["dataset"]) and len(platform.rows()) == 2


def test_an_experiment_names_its_commit_unless_it_is_synced_later(rig, platform):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q", "-b", "trunk"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "PRIVATE"], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    rig.deliver([rig.trial()])
    rig.deliver([rig.trial(run_id=new_run_id(), started_at=time.time() - 3600)])
    played, later = platform.objects["experiment"].values()
    assert played["repo_info"].items() >= {
        ("commit", commit),
        ("branch", "trunk"),
        ("dirty", False),
    }
    assert "repo_info" not in later and "PRIVATE" not in str(played)
