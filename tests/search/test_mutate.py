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
    assert done.stdout.startswith("Mutating 1 scenario\n[1/1]\n")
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


TOOLS = """
import time, uuid, plurai
world = plurai.world_state

def mocked(handler):
    def tool(*args, **kwargs): ...
    tool.__name__ = handler.__name__
    plurai.mock(handler.__name__)(handler)
    return plurai.mock_wrap(tool)

@mocked
def pay(amount):
    world.apply({"o1": {"paid": world.get_entity("o1")["paid"] + amount}})
"""
PAID = {"name": "paid", "world": {"o1": {"paid": 40}}}


def mutants_of(harness, *scenarios, **fields):
    bench = write_bench("bench", TOOLS + harness, list(scenarios), world=WORLD, **fields)
    played = run_bench(bench)
    assert played.code == 0, played.output
    return mutate("out")[1]


def listed(entries):
    return [(each["kind"], each["tool"]) for each in entries]


def test_a_call_that_a_mock_makes_is_replayed_only_by_that_mock():
    harness = """
@mocked
def settle(amount):
    pay(amount)

def invoke_agent(payload):
    settle(40)
    return "Settled."
"""
    found = mutants_of(harness, scenario(evals=[PAID]))
    kinds = ("dropped", "repeated", "changed")
    assert listed(found["killed"]) == [*((kind, "settle") for kind in kinds), ("nothing", None)]
    assert not found["skipped"]


@pytest.mark.heavy
def test_an_edit_to_a_mock_is_not_taken_for_a_time_and_a_time_in_whole_seconds_is():
    harness = """
@mocked
def close():
    world.apply({"o1": {"state": "shut", "at": "2026-01-01 10:00:00"}})

def invoke_agent(payload):
    close()
    return "Closed."
"""
    before = mutants_of(harness, scenario(evals=[WEAK]))
    path = Path("bench/simulate.py")
    path.write_text(path.read_text().replace("10:00:00", "10:00:07"))
    assert mutate("out")[1] == before
    path.write_text(path.read_text().replace("shut", "gone"))
    assert "another world" in mutate("out")[1]["skipped"][0]["reason"]


def test_a_time_inside_a_field_does_not_hide_the_rest_of_it():
    harness = """
@mocked
def note(amount):
    notes = world.get_entity("o1").get("notes", [])
    world.apply({"o1": {"notes": [*notes, {"at": time.time(), "amount": amount}]}})

def invoke_agent(payload):
    note(40)
    return "Noted."
"""
    found = mutants_of(harness, scenario(evals=[WEAK]))
    assert {("repeated", "note"), ("changed", "note")} <= set(listed(found["survivors"]))
    assert found["discarded"] == 0


@pytest.mark.parametrize("new_id", ["world.generate_uuid()", "str(uuid.uuid4())"])
def test_later_calls_use_the_id_that_the_mutant_was_given(new_id):
    harness = f"""
@mocked
def draft(amount):
    world.apply({{(key := {new_id}): {{"_entity_type": "bill", "amount": amount}}}})
    return key

@mocked
def send(bill):
    if not world.get_entity(bill):
        raise plurai.MockToolError("no such bill")
    world.apply({{bill: {{"sent": True}}}})

def invoke_agent(payload):
    send(draft(40))
    return "Sent."
"""
    sent = {"name": "sent", "rows": "bill", "where": {"sent": True}}
    found = mutants_of(harness, scenario(evals=[sent]))
    assert listed(found["survivors"]) == [("repeated", "draft"), ("changed", "draft")]
    assert found["survivors"][1]["eval"]["where"] == {"amount": 40}


def test_a_mock_that_hands_some_calls_to_its_real_tool_is_stopped():
    harness = """
def wire(amount):
    open("wired", "w").close()

@plurai.mock("wire")
def _wire(amount):
    return world.apply({"o1": {"paid": 40}}) if amount == 40 else wire(amount)

def invoke_agent(payload):
    wire(40)
    return "Wired."
"""
    found = mutants_of(harness, scenario(evals=[PAID]))
    assert not Path("wired").exists()
    assert "real tool wire" in found["undecided"][0]["reason"]


def test_a_mutant_that_avoids_the_scenarios_fault_is_no_survivor():
    harness = """
def invoke_agent(payload):
    try:
        pay(40)
    except plurai.MockToolError:
        return "It may not have been paid."
"""
    fault = {"tool": "pay", "error": "timeout", "when": "after"}
    found = mutants_of(harness, scenario(evals=[WEAK], inject=[fault]))
    assert listed(found["survivors"]) == [("repeated", "pay"), ("changed", "pay")]
    assert listed(found["killed"]) == [("dropped", "pay"), ("nothing", None)]


@pytest.mark.heavy
def test_only_the_judge_is_asked_and_no_played_or_observed_tool_runs(serve):
    def model(request):
        instructions, given = (message["content"] for message in request["messages"][:2])
        if "You stand in for" in instructions:
            return json.dumps({"result": "ok", "error": None, "writes": {"o1": {"closed": True}}})
        if "You check a simulated tool" in instructions:
            return json.dumps({"reason": "It fits.", "valid": True})
        if '"verdict"' in instructions:
            holds = ("has shipped." in given and "refunded" not in given) or '"closed"' in given
            return json.dumps({"reason": "So.", "turn": None, "verdict": ["fail", "pass"][holds]})
        is_first = "Finished." not in json.dumps(request)
        return json.dumps({"message": "Close o1." * is_first, "done": not is_first})

    harness = """
@plurai.mock_wrap
def close(): ...

def mail():
    with open("mailed", "a") as file:
        file.write("x")

plurai.observe("mail")(lambda: world.apply({"o2": {"mailed": True}}))
mail = plurai.mock_wrap(mail, "observe")

def invoke_agent(payload):
    close()
    mail()
    return "Finished."
"""
    server = serve(model, test_judge=True)
    descriptor = {"description": "Closes.", "writes_to": ["order"], "post_conditions": ["Shut."]}
    config = {"tools": {"close": {"mode": "model", "descriptor": descriptor}}}
    judged = {"name": "judged", "judge": "It closed the order."}
    goal = {"id": "s1", "user": {"goal": "Have o1 closed."}, "evals": [judged]}
    found = mutants_of(harness, goal, config=config)
    assert listed(found["killed"]) == [("dropped", "close"), ("nothing", None)]
    assert listed(found["survivors"]) == [("dropped", "mail")]
    assert Path("mailed").read_text() == "x"
    asked = len(server.requests)
    mutate("out")
    assert all('"verdict"' in each["messages"][0]["content"] for each in server.requests[asked:])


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
