"""What is particular to LangSmith about datasets and experiments."""

from contextlib import closing

from langsmith import Client

from plurai_observability.bridge import RunView
from plurai_observability.testing.samples import new_run_id
from tests.sinks.fake_server import Reply
from tests.sinks.rig import PATIENCE


def later(rig, scenario_id="s0", question=None):
    trial = rig.trial(scenario_id, run_id=new_run_id())
    if question:
        trial.start.item.input = {"user": {"script": [question]}}
    return trial


def view(trials, **fields):
    start = trials[0].start
    items = [trial.start.item for trial in trials]
    return RunView(run_id=start.run_id, started_at=start.started_at, items=items, **fields)


def test_the_current_sdk_reads_what_the_sink_wrote_and_writes_examples_the_same_way(rig, platform):
    rig.deliver(rig.trials(1, each=2))
    with closing(Client(platform.url, api_key=platform.secret, auto_batch_tracing=False)) as client:
        dataset = client.read_dataset(dataset_name="refunds")
        experiment = client.read_project(project_name=f"plurai: refunds {rig.run_id}")
        assert experiment.reference_dataset_id == dataset.id
        assert experiment.metadata["num_repetitions"] == 2
        root = platform.roots()[0]
        assert {f.key: f.score for f in client.list_feedback(run_ids=[root["id"]])}["passed"] == 1

        (ours,) = platform.examples.values()
        fields = {key: ours[key] for key in ("inputs", "metadata")}
        example = fields | {"reference_outputs": ours["outputs"]}
        client.create_examples(dataset_id=dataset.id, examples=[example])
    _, theirs = platform.examples.values()
    assert [key for key in ("inputs", "outputs", "metadata") if theirs[key] != ours[key]] == []


def test_each_experiment_names_the_version_it_played_and_only_edits_make_one(rig, platform):
    for question in (None, None, "Edited"):
        rig.deliver([later(rig, question=question)])
    (example,) = platform.examples.values()
    versions = [s["extra"]["metadata"]["dataset_version"] for s in platform.sessions.values()]
    assert versions == [example["created_at"], example["created_at"], example["modified_at"]]
    assert versions[1] < versions[2]


def test_an_edit_keeps_the_split_that_a_user_chose(rig, platform):
    rig.deliver([later(rig)])
    next(iter(platform.examples.values()))["metadata"]["dataset_split"] = ["hard"]
    rig.deliver([later(rig, question="Edited")])
    assert [e["metadata"]["dataset_split"] for e in platform.examples.values()] == [["hard"]]


def test_a_deleted_example_comes_back_once_under_a_new_id(rig, platform):
    rig.deliver(rig.trials(2))
    for _ in range(2):
        deleted, _ = platform.examples.popitem()
        for question in ("Edited", "Edited again"):
            trials = [rig.trial("s0"), later(rig, "s1", question)]
            assert rig.sink().sync_dataset(view(trials), PATIENCE).problem is None
        assert len(platform.examples) == 2 and deleted not in platform.examples
        assert "Edited again" in platform.items()[1].text


def test_two_runs_that_make_one_dataset_at_once_share_it(rig, platform):
    rig.deliver([later(rig)])
    unseen = {"/datasets", "/examples"}

    def not_there_yet(request):
        if request.method == "GET" and request.path in unseen:
            unseen.remove(request.path)
            return Reply(200, [])
        return None

    platform.fault = not_there_yet
    rig.deliver([later(rig)])
    assert (unseen, len(platform.datasets), len(platform.examples)) == (set(), 1, 1)
    rig.assert_holds_samples(2)


def test_the_last_sync_of_a_run_undoes_no_newer_edit(rig, platform):
    trials, sink = [later(rig)], rig.sink()
    begun = sink.sync_dataset(view(trials), PATIENCE)
    rig.deliver([later(rig, question="Edited")])
    ended = sink.sync_dataset(view(trials, experiments=begun.experiments, final=True), PATIENCE)
    assert ended.problem is None and "Edited" in platform.items()[0].text


def test_many_examples_are_split_and_not_cut_for_a_server_with_a_low_limit(rig, platform):
    platform.fault = lambda request: Reply(413) if len(request.body) > 20_000 else None
    trials = [later(rig, f"s{n}", "q" * 500) for n in range(120)]
    assert rig.sink().sync_dataset(view(trials), PATIENCE).problem is None
    assert ["q" * 500 in item.text for item in platform.items()] == [True] * 120


def test_a_run_sent_to_a_second_dataset_gets_a_second_experiment(rig, platform):
    folder = rig.deliver([rig.trial()])
    assert rig.sync(folder, dataset="nightly").delivered == 1
    assert len({row.experiment for row in platform.rows()}) == len(platform.datasets) == 2


def test_a_tracing_project_with_the_experiments_name_is_not_taken_over(rig, platform):
    name = f"plurai: refunds {rig.run_id}"
    platform.sessions["taken"] = {"id": "taken", "name": name}
    report = rig.sync(rig.write([rig.trial()]))
    assert report.pending == 1 and name in report.problem and not platform.runs
