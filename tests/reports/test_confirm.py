"""`plurai compare --confirm`, with real agents in child processes."""

import json
from pathlib import Path

import pytest

from plurai_observability.api.run import run_bench
from tests.reports.runs import in_process, write_run
from tests.support.benches import plurai, scenario, write_bench
from tests.support.model_server import ModelServer
from tests.watcher.agent import LOOP

# The new agent always fails "broken", and fails "unlucky" until it hears it for the fourth time.
AGENT = """
import os, plurai
def invoke_agent(payload):
    text = payload["messages"][0]["content"]
    with open(os.environ["HEARD"], "a") as heard:
        print(text, file=heard)
    if text in os.environ.get("REFUSED", ""):
        raise plurai.HarnessFault("no key was given")
    is_unlucky = open(os.environ["HEARD"]).read().split().count(text) <= 3 and text == "unlucky"
    return "bad" if os.environ.get("NEW") and (text.startswith("broken") or is_unlucky) else "good"
"""
GOOD = [{"name": "is good", "reply_contains": "good"}]


@pytest.fixture
def play(monkeypatch):
    """Plays one trial of each scenario with the old agent and with the new, which then stays."""

    def both(*scenarios):
        monkeypatch.setenv("HEARD", str(Path("heard").absolute()))
        write_bench("bench", AGENT, [saying(each) for each in scenarios])
        run_bench("bench", out="old")
        monkeypatch.setenv("NEW", "1")
        run_bench("bench", out="new")

    return both


def saying(text):
    return scenario(text, [text], GOOD) if isinstance(text, str) else text


def trials_in(folder):
    played = {}
    for trial in json.loads(Path(folder, "summary.json").read_bytes())["trials"]:
        played.setdefault(trial["scenario_id"], []).append(trial["trial"])
    return played


def contents():
    files = (file for run in ("old", "new") for file in Path(run).rglob("*"))
    return {file: file.read_bytes() for file in files if file.is_file()}


def test_one_trial_and_confirm_find_a_break_clear_bad_luck_and_leave_both_runs_alone(play):
    play("steady", "unlucky", "broken")
    assert in_process("compare", "old", "new").returncode == 3
    before = contents()
    done = plurai("compare", "old", "new", "--confirm", "--markdown", "c.md", "--html", "c.html")
    assert (done.returncode, done.stderr) == (1, "")
    assert "REGRESSED broken: 1 of 1 -> 0 of 1, then 0 of 18 in confirming trials" in done.stdout
    assert "SUSPECT unlucky: 1 of 1 -> 0 of 1, then 1 of 2 in confirming trials" in done.stdout
    assert "changes made" not in done.stdout
    assert "then 0 of 18" in Path("c.md").read_text(encoding="utf-8")
    assert "Confirming trials: 0 of 18 passed." in Path("c.html").read_text(encoding="utf-8")
    assert contents() == before

    (folder,) = Path("runs").iterdir()
    assert trials_in(folder) == {"unlucky": [2, 3], "broken": list(range(2, 20))}
    assert in_process("report", folder).returncode == 0
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "2 scenarios in 20 trials" in page
    assert "incomplete" not in page
    assert "cannot be compared" in plurai("compare", "old", folder).stderr


def test_confirming_trials_play_the_script_that_was_compared(play):
    scripts = {"scripts": [["broken"], ["fine"], ["also-fine"]]}
    play({"id": "s", "user": scripts, "evals": GOOD})
    assert in_process("compare", "old", "new", "--confirm", "--out", "more").returncode == 1
    assert trials_in("more") == {"s": list(range(4, 29, 3))}
    assert set(Path("heard").read_text().split()) == {"broken"}


@pytest.mark.heavy
def test_confirming_trials_ask_the_model_afresh_and_leave_the_cache_alone(monkeypatch):
    asking = "from loop import ask\ndef invoke_agent(p): return ask(p['messages'])['content']"
    write_bench("bench", asking, [saying("s")], files={"loop.py": LOOP})
    answers = ["good", "bad", "bad", "good"]
    with ModelServer(lambda request: answers.pop(0)) as server:
        monkeypatch.setenv("MODEL_URL", server.url)
        run_bench("bench", out="old")
        run_bench("bench", out="recording", trials=2, cache="record")
        run_bench("bench", out="new", cache="replay")
        recorded = sorted(Path("bench/model_cache").rglob("*"))
        done = in_process("compare", "old", "new", "--confirm")
    assert (done.returncode, answers) == (0, [])
    assert "0 of 1, then 1 of 1 in confirming trials" in done.stdout
    assert sorted(Path("bench/model_cache").rglob("*")) == recorded


@pytest.mark.heavy
def test_unscored_confirming_trials_leave_the_doubt_and_a_mended_agent_clears_it(play, monkeypatch):
    play("broken")
    monkeypatch.setenv("REFUSED", "broken")
    done = in_process("compare", "old", "new", "--confirm", "--out", "refused")
    assert (done.returncode, trials_in("refused")) == (3, {"broken": [2, 3, 4]})
    assert "One was not scored: no key was given" in done.stdout

    Path("bench").rename("moved")
    Path("moved/simulate.py").write_text("def invoke_agent(payload): return 'good'")
    assert "Name the bench with --bench" in plurai("compare", "old", "new", "--confirm").stderr
    done = in_process("compare", "old", "new", "--confirm", "--bench", "moved")
    assert done.returncode == 0
    assert "changes made since the new run" in done.stdout


@pytest.mark.heavy
def test_the_cost_limit_stops_confirming_and_leaves_the_doubt(monkeypatch):
    priced = """
    import os
    def invoke_agent(payload):
        usage = {"prompt_tokens": 1_000_000, "completion_tokens": 0}
        said = {"role": "assistant", "content": os.environ["REPLY"], "model": "gpt-4o"}
        return {"messages": [said | {"usage": usage}]}
    """
    write_bench("bench", priced, [saying("s")])
    for run, reply in (("old", "good"), ("new", "bad")):
        monkeypatch.setenv("REPLY", reply)
        run_bench("bench", out=run)
    done = in_process("compare", "old", "new", "--confirm", "--max-cost", 4, "--out", "more")
    assert done.returncode == 3
    assert "Confirming stopped early" in done.stdout
    assert len(trials_in("more")["s"]) <= 2


@pytest.mark.parametrize(("new", "code"), [("PPF", 0), ("FFF", 1), ("UUU", 3)])
def test_nothing_is_played_unless_a_scenario_is_doubtful(new, code):
    runs = write_run("old", {"s": "PPP"}), write_run("new", {"s": new})
    assert in_process("compare", *runs, "--confirm").returncode == code
    assert not Path("runs").exists()
