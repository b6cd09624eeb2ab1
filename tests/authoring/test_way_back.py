"""From a platform back to a bench, through each sink, with a fake of its platform."""

import time
from pathlib import Path

import pytest

from plurai_observability.authoring.datasets.pulling import pull_dataset
from plurai_observability.authoring.set_file import NewSet
from plurai_observability.authoring.traces.importing import Search, import_traces, read_since
from plurai_observability.recorder.recorder import Recorder
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.files.loading import load_bench
from plurai_observability.util.errors import UsageError
from tests.authoring.traces.recordings import assistant, user
from tests.authoring.traces.test_trace_id import PLATFORMS, rig  # noqa: F401
from tests.sinks.rig import PATIENCE
from tests.support.benches import plurai, run_bench, scenario, write_bench

each_platform = pytest.mark.parametrize("rig", list(PLATFORMS)[:-1], indirect=True)
AGENT = "def invoke_agent(payload, config=None): return 'Within 30 days.'"
OURS = scenario(
    "late-order",
    ["Wo ist o1?", "no"],
    [{"name": "says when", "reply_contains": "30 days"}],
    tags=["smoke"],
    world={"o1": {"_entity_type": "order", "total": 40.5, "note": None}},
    now="2026-03-01T09:00:00Z",
)


@pytest.mark.heavy
@each_platform
def test_a_colleagues_row_is_pulled_and_played_and_nothing_is_doubled(rig):  # noqa: F811
    name, sets = rig.platform.dataset_name("orders"), write_bench("b", AGENT, [OURS]) / "scenarios"
    (sets / "main.json").rename(sets / f"{name}.json")
    assert run_bench("b").code == 0
    rig.platform.add_row(name, {"question": "Can I return o7?"}, {"answer": "30 days"})
    before = sorted(map(repr, rig.platform.items()))
    assert len(before) == 2

    ours, theirs = pull_dataset(name, NewSet(Path(f"fresh/scenarios/{name}.yaml")), Settings())
    loaded = load_bench(Path("fresh")).sets[name].scenarios
    assert (loaded["late-order"], ours.notes, theirs.notes) == (OURS, [], [])

    done = plurai("scenarios", "pull", "--dataset", name, "--out", "b/scenarios/added.yaml")
    assert "Left out 1 row that the bench already has." in done.stdout, done.stderr
    run = run_bench("b", "--scenario-set-id", "added", out="again")
    assert (run.code, run.statuses) == (0, {theirs.scenario["id"]: "passed"}), run.output
    assert sorted(map(repr, rig.platform.items())) == before
    assert len({row.item_id for row in rig.platform.rows()}) == 2


@each_platform
def test_a_recorded_conversation_is_found_by_its_tag_with_its_review(rig):  # noqa: F811
    with Recorder(sink=rig.sink()) as recorder:

        @recorder.tool
        def refund(order_id):
            return {"paid": 40}

        for tag in ("web", "phone"):
            with recorder.conversation(tags=[tag]) as chat:
                with chat.turn("Hello.") as turn:
                    turn.reply = "How can I help?"
                with chat.turn(f"Refund o1, by {tag}.") as turn:
                    refund("o1")
                    turn.reply = "Refunded."
                chat.score("solved", 1)
    (trace_id,) = rig.sink().find_traces(None, ["web"], 5)
    rig.platform.review(trace_id, "correct", 0, "It must ask first.")

    search = Search(read_since("1h"), ["web"])
    (made,) = import_traces([], [], NewSet(Path("new.yaml")), None, Settings(), search)
    assert made.scenario["resume_seed"] == [user("Hello."), assistant("How can I help?")]
    assert made.scenario["user"] == {"script": ["Refund o1, by web."]}
    answer = {"tool": "refund", "args": {"order_id": "o1"}, "result": {"paid": 40}}
    assert made.scenario["mock_answers"] == [answer]
    assert {each["name"]: each.get("score") for each in made.scenario["reviews"]}["correct"] == 0
    (check,) = made.scenario["evals"]
    assert check["judge"].endswith("It must ask first.")
    with pytest.raises(UsageError, match="has no such traces"):
        import_traces([], [], NewSet(Path("none.yaml")), None, Settings(), Search(tags=["app"]))


@pytest.mark.heavy
@each_platform
def test_a_late_score_and_a_low_rating_come_back_with_their_thread(rig):  # noqa: F811
    with Recorder(sink=rig.sink()) as recorder:
        refund = recorder.tool(lambda order_id: "done", name="refund")
        with recorder.conversation(thread_id="t") as first, first.turn("Refund o1.") as turn:
            turn.reply = refund("o1")
            first.score("stars", 1)
        # Langfuse keeps only milliseconds, by which the thread is put in order.
        time.sleep(0.002)
        with recorder.conversation(thread_id="t") as second, second.turn("Thanks.") as turn:
            turn.reply = "Bye."
        assert recorder.flush(PATIENCE)
        first.score("thumbs", False, "It must ask first.")
        assert recorder.flush(PATIENCE)
    for n, (ids, search) in enumerate([([first.trace_id], None), ([], Search())]):
        (made,) = import_traces([], ids, NewSet(Path(f"{n}.yaml")), None, Settings(), search)
        assert (made.turn, made.turns, len(made.notes)) == (1, n + 1, 1)
        assert [each["name"] for each in made.scenario["reviews"]] == ["stars", "thumbs"]
        assert made.scenario["evals"][0]["judge"].endswith("It must ask first.")


def test_since_is_a_length_of_time_or_a_moment():
    before = time.time()
    assert before - 5400 <= read_since("1.5H") <= time.time() - 5400
    assert read_since("2026-03-01") == read_since("2026-03-01T02:00+02:00") == 1772323200
    for typed in ("24", "-1h", "yesterday", "2026-13-01", ""):
        with pytest.raises(UsageError, match="Give a length"):
            read_since(typed)
