"""`plurai mutate`, through the real command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import EXAMPLES
from tests.support.benches import plurai, run_bench, scenario, write_bench

HARNESS = """
    import time
    import plurai
    from plurai import world_state as world

    @plurai.mock("refund")
    def refund(order, amount):
        paid = world.get_entity(order)["paid"] + amount
        world.apply({order: {"paid": paid, "at": time.time()}})

    @plurai.mock("close")
    def close(order):
        world.apply({order: {"closed": True, "closed_at": time.time()}})

    def notify():
        with open("notified", "a") as file:
            file.write("x")

    notify = plurai.mock_wrap(notify, "real")
    refund, close = plurai.mock_wrap(refund), plurai.mock_wrap(close)

    def invoke_agent(payload):
        refund("o1", 40)
        close("o1")
        notify()
        return "Refunded."
"""
WORLD = {key: {"_entity_type": "order", "paid": 0, "closed": False} for key in ("o1", "o2")}
WEAK = {"name": "polite", "reply_not_contains": "stupid"}
CHECKS = "def unsure(trial):\n    return len(trial.tool_calls) == 3 or None\n"


def mutate(run, *options):
    done = plurai("mutate", run, "--json", "mutants.json", *options)
    assert done.returncode in (0, 1, 3) and not done.stderr, done.stderr
    return done, json.loads(Path("mutants.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_printed_evals_kill_the_survivors_and_pass_the_agent():
    bench = write_bench("bench", HARNESS, [scenario(evals=[WEAK])], world=WORLD)
    assert run_bench(bench).code == 0
    before = contents("out")
    done, found = mutate("out")
    assert done.returncode == 1
    assert [(each["kind"], each["tool"]) for each in found["survivors"]] == [
        *(("dropped", "refund"), ("repeated", "refund"), ("changed", "refund")),
        *(("changed", "refund"), ("dropped", "close"), ("changed", "close"), ("nothing", None)),
    ], done.stdout
    assert found["discarded"] == 1, "closing twice changes only the time"
    assert contents("out") == before
    assert Path("notified").read_text() == "x", "the real tool ran in the run alone"

    printed = {line for line in done.stdout.splitlines() if line.startswith("  - ")}
    (bench / "evals").mkdir()
    (bench / "evals/more.yaml").write_text("\n".join(printed))
    done, found = mutate("out", "--eval-set-id", "more")
    assert (done.returncode, len(found["killed"])) == (0, 7), done.stdout
    assert run_bench(bench, "--eval-set-id", "more", out="again").code == 0


def test_an_undecided_mutant_is_neither_killed_nor_a_survivor():
    unsure = scenario(evals=[{"name": "unsure", "python": "checks:unsure"}])
    bench = write_bench("bench", HARNESS, [unsure], world=WORLD, files={"checks.py": CHECKS})
    assert run_bench(bench).code == 0
    _, found = mutate("out")
    assert {each["kind"] for each in found["undecided"]} == {"dropped", "repeated", "nothing"}
    assert {each["kind"] for each in found["survivors"]} == {"changed"}
    assert not found["killed"]


def test_a_mock_cannot_call_a_real_tool_in_a_mutant():
    harness = HARNESS.replace("def close(order):", "def close(order):\n        notify()")
    assert run_bench(write_bench("bench", harness, [scenario(evals=[WEAK])], world=WORLD)).code == 0
    notified = Path("notified").read_text()
    _, found = mutate("out")
    assert Path("notified").read_text() == notified
    assert "real tool notify" in found["skipped"][0]["reason"]


@pytest.mark.heavy
def test_declining_passes_14_of_the_35_airline_tasks(shared):
    replay = [EXAMPLES / "tau_airline/replay.py", shared / "data/tau-bench/airline", "out"]
    assert subprocess.run([sys.executable, *replay, "--trials", "1"]).returncode == 1
    path = Path("out/bench/scenarios/tau-airline.json")
    tasks = json.loads(path.read_text())
    for task in tasks["scenarios"]:
        task["evals"] = [spec for spec in task["evals"] if spec["name"] != "ended"]
    path.write_text(json.dumps(tasks))
    done, found = mutate("out")
    declined = {
        outcome: sum(each["kind"] == "nothing" for each in found[outcome])
        for outcome in ("survivors", "killed", "undecided")
    }
    assert declined == {"survivors": 14, "killed": 21, "undecided": 0}, done.stdout
    assert not found["skipped"]
