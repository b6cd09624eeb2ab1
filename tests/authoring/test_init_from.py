"""`plurai init --from`, on the agents in agents/. Their real tools leave the file ran-for-real."""

import json
import shutil
from pathlib import Path

import pytest

from plurai_observability.authoring.starting import benches
from plurai_observability.simulation.files.config import load_config
from plurai_observability.util.errors import UsageError
from tests.support.benches import plurai, run_bench, scenario

AGENTS = Path(__file__).with_name("agents")
MARKS = Path("ran-for-real")


@pytest.fixture(autouse=True)
def project():
    shutil.copytree(AGENTS, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))


def init(target, folder="bench"):
    draft = benches.around(target, Path(folder))
    benches.write(Path(folder), draft)
    return "\n".join(draft.notes)


def call(tool, **args):
    return f"call {tool} {json.dumps(args)}"


def play(*scenarios, bench="bench"):
    """Adds scenarios to the generated set, whose placeholders they share, and plays them all."""
    with Path(bench, "scenarios/first.yaml").open("a", encoding="utf-8") as file:
        file.writelines(f"  - {json.dumps(each)}\n" for each in scenarios)
    # One process, since importing LangGraph is most of the cost.
    return run_bench(bench, "--isolation", "reuse", "--concurrency", "1")


def replies(run, scenario_id="s1"):
    return [turn["reply"] for turn in run.transcript(scenario_id)["turns"]]


def test_a_prebuilt_agent_with_tools_of_every_kind_and_no_checkpointer():
    init("prebuilt:graph")
    script = [
        call("get_order", order_id="o1"),
        call("refund-order", order_id="o1"),
        call("ship", address={"city": "Oslo"}),
        call("weather", city="Oslo"),
        call("search", __arg1="kettles"),
        call("mail", **{"from": "me"}),
    ]
    earlier = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]

    run = play(
        scenario(script=script),
        scenario("resumed", ["again"], resume_seed=earlier),
        scenario("no placeholder", script[:1], world={"placeholder:get_order": None}),
    )

    named = ("refund-order", "ship", "weather", "search", "mail")
    assert replies(run) == ["1: {}", *(f"{n}: the result of {t}" for n, t in enumerate(named, 2))]
    assert replies(run, "resumed") == ["2: again"]
    assert list(run.statuses.values()) == ["passed", "passed", "passed", "not_valid"]
    assert "The mock of get_order is still a skeleton" in run.output
    assert not MARKS.exists()
    refund = load_config(Path("bench")).tools["refund-order"].descriptor
    assert refund.description.startswith('Refund: "all" of it, \\ {{ 1 + 1 }} """ 退款 🙂.\n\n')
    assert (refund.original_module, refund.original_function) == ("prebuilt", "refund")
    assert refund.args == {
        "order_id": {"type": "str", "description": "As on the receipt: #12"},
        "speed": {"type": "str", "enum": ["slow", "fast"], "default": "slow", "required": False},
    }


def test_a_hand_built_graph_in_a_src_package_from_a_moved_project(monkeypatch):
    Path("project/src/shop").mkdir(parents=True)
    Path("project/src/shop/__init__.py").touch()
    shutil.move("hand_built.py", "project/src/shop/graph.py")
    shutil.move("scripted.py", "project")
    with monkeypatch.context() as inside:
        inside.chdir("project")
        notes = init("./src/shop/graph.py:graph", "tests/sim")
    Path("project").rename("moved")
    script = [call("get_order", order_id="o1"), {"interrupt_choice": "yes"}, "thanks"]

    run = play(scenario(script=script, agent_context={"shop": "s"}), bench="moved/tests/sim")

    assert (run.code, replies(run)) == (0, ["", "1: {}", "2: thanks"])
    assert "in place of the graph's ProductionSaver" in notes
    assert not MARKS.exists()


def test_an_async_factory_with_tools_in_its_closure_and_an_approval_step():
    init("factory:make_graph")
    refund = call("refund", order_id="o1")
    script = [call("get_order", order_id="o1"), refund, {"interrupt_choice": "approve"}]
    never = {"name": "no refund", "tool_not_called": "refund", "status": "ok"}

    run = play(
        scenario(script=script),
        scenario("rejected", [refund, {"interrupt_choice": "reject"}], [never]),
    )

    results = [[c["result"] for c in turn["tool_calls"]] for turn in run.transcript()["turns"]]
    assert (run.code, results) == (0, [[[]], [], [True]])
    assert not MARKS.exists()


def test_a_graph_that_dispatches_for_itself_runs_only_the_tool_that_the_config_lets_through():
    notes = init("own_dispatch:build")
    config = Path("bench/plurai.config.yaml")
    config.write_text(
        config.read_text().replace("weather:\n    mode: mock", "weather:\n    mode: real")
    )
    script = [call("get_order", order_id="o1"), call("refund", order_id="o1")]

    run = play(
        scenario(script=[*script, call("weather", city="Oslo")]),
        scenario("unforeseen", [call("late", order_id="o1")]),
    )

    assert replies(run) == [
        "1: the result of get_order",
        "2: the result of refund",
        "3: the real result",
    ]
    assert run.statuses == {"first": "passed", "s1": "passed", "unforeseen": "not_valid"}
    assert "the tool 'late', which the bench does not name" in run.output
    assert "The model is offered escalate, and no code for it was found" in notes
    assert MARKS.read_text() == "weather\n"


def test_a_bench_that_the_first_release_wrote_still_runs():
    Path("first_release/simulate.py.txt").rename("first_release/simulate.py")
    script = [call("refund", order_id="o1"), call("weather", city="Oslo")]

    run = play(scenario(script=script), bench="first_release")

    assert (run.code, replies(run)) == (0, ["1: the result of refund", "2: the result of weather"])
    assert not MARKS.exists()


def test_a_graph_without_messages_becomes_a_pipeline():
    Path(".env").write_text("SUMMARY_PREFIX=Found\n")
    init("no_messages:build")
    summary = {"name": "summary", "output": {"summary": "Found the result of search"}}

    run = play({"id": "s1", "inputs": {"topic": "kettles"}, "evals": [summary]})

    assert run.statuses == {"first": "passed", "s1": "passed"}
    assert not MARKS.exists()


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("own_dispatch:run_once", "would run the tool 'weather', which was stopped"),
        ("own_dispatch:build_with_hidden_function", "calls secret from a place that no harness"),
        ("hand_built:grpah", "hand_built has no grpah. .* as in hand_built:graph"),
        ("odd:needs_arguments", "needs the arguments model, database"),
        ("odd:answer", "it returns a str, which is no agent"),
        ("odd:dies", "ended with code 7.*\nlast words"),
        ("nowhere.agent:graph", "there is no module nowhere.agent"),
        ("nowhere.py:graph", "there is no file nowhere.py"),
        ("import os; x:graph", "names no module"),
    ],
)
def test_what_cannot_be_played_is_refused_with_its_cause(target, message):
    with pytest.raises(UsageError, match=message):
        init(target)
    assert not Path("bench").exists()
    assert not MARKS.exists()


def test_a_failed_import_shows_the_agents_own_frames_and_no_secret():
    secret = "q7Zk2vXw9Lm4Tb8Rn1Yc6Hd3"
    Path("broken.py").write_text("import os\nraise ValueError(os.environ['SHOP_KEY'])\n")

    done = plurai("init", "bench", "--from", "broken:graph", env={"SHOP_KEY": secret})

    assert done.returncode == 2
    assert 'broken.py", line 2' in done.stderr
    assert "importlib" not in done.stderr
    assert secret not in done.stderr
