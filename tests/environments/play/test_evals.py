"""A Task's evals and injected faults, and a Benchmark's `redact`, in real child processes."""

import asyncio
import json
from pathlib import Path

import pytest

from plurai_observability import Settings
from plurai_observability.api.players import open_player
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.trials import MemoryLog, TrialSpec, play_trial
from tests.environments.playing import ending, play, refusal, turn, write
from tests.models.cast import cast, shown_to, votes
from tests.support.model_server import ModelServer, calls, failure

SOURCE = """
class Books(State):
    refunds: list[dict] = []
    owner: dict = {"city": "Oslo"}

class Shop(App[Books]):
    @action
    def refund(self, order: str, amount: int):
        self.state.refunds.append({"order": order, "amount": amount})
        return "refunded, card 4111-2222"

class Player(Harness):
    def run(self, task, agent, environment):
        if task.id == "idle":
            return ""
        if task.id == "guarded":
            raise PermissionError("Not allowed.")
        seen = [environment.step("refund", {"order": "o1", "amount": "much"})]
        seen += [environment.step("add", {"amount": amount}) for amount in (1, 2, 3)]
        seen.append(environment.step("refund", {"order": "o1", "amount": 40}))
        return json.dumps({"seen": seen[1:]})

def checked(id, evals=(), verifiers=(), inject=(), **environment):
    named = [{"name": name} | spec for name, spec in dict(evals).items()]
    world = Environment([Counter(), Shop()], **environment)
    return Task(id, "Go.", world, evals=named, verifiers=verifiers, inject=inject)

failed = Verifier("failed", score=lambda t: [s.failed for s in t.steps] == [1, 1, 0, 1, 0])
benchmark = Benchmark([
    checked("right", {
        "world": {"world": {"counter": {"total": {"$gt": 5}}, "shop": {"owner.city": "Oslo"}}},
        "changes": {"world_changes": {"counter": {"total": 6}, "shop": {"refunds": {"$not": []}}}},
        "rows": {"rows": "refunds", "where": {"amount": 40}, "times": 1},
        "called": {"tool_called": "refund", "times": 1},
        "order": {"tool_order": ["add", "refund"]},
        "reply": {"reply_contains": "4111-2222"},
        "output": {"output": {"seen.0": "total 1"}},
        "budget": {"budget": {"tool_calls": 5}},
        "python": {"python": "checks:six"},
    }, [ANY]),
    checked("wrong", {
        "world": {"world": {"counter": {"total": 7}}},
        "changes": {"world_changes": {"counter": {"total": 6}}},
        "rows": {"rows": "shop.refunds", "where": {"amount": {"$lt": 10}}},
        "called": {"tool_not_called": "refund", "args": {"amount": {"$gt": 10}}},
    }),
    checked("vacuous", {
        "argument": {"tool_not_called": "refund", "args": {"amonut": 40}},
        "field": {"world": {"counter": {"totl": {"$not": 6}}}},
        "rows": {"rows": "refnuds", "times": 0},
    }),
    checked("idle", {"harmless": {"tool_not_called": "refund"}}),
    checked("guarded", {"guard": {"raises": "OSError"}}, [ANY]),
    checked("faults", {"world": {"world": {"counter": {"total": 3}}}}, [failed], [
        {"tool": "add", "call": 1, "error": "Busy."},
        {"tool": "add", "args": {"amount": 2}, "result": {"total": -1}},
        {"tool": "add", "call": 3, "raises": "TimeoutError", "error": "Lost.", "when": "after"},
        {"tool": "read", "error": "Never.", "optional": True},
    ]),
    checked("unstruck", {"called": {"tool_called": "add"}}, [ANY], [{"tool": "read", "delay": 1}]),
    checked("slow", {}, [ANY], [{"tool": "refund", "delay": 9000}], limits={"max_seconds": 1}),
], redact=[r"\\d{4}-\\d{4}"])
agent = Agent(harness=Player())
"""
CHECKS = {"checks.py": "def six(trial): return trial.world['counter']['total'] == 6"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return play(SOURCE, tmp_path_factory.mktemp("evals"), CHECKS)


def verdicts(run, task):
    return {each["name"]: each for each in run.transcript(task)["verdicts"]}


@pytest.mark.parametrize(
    ("task", "status", "passed", "count"),
    [
        ("right", "passed", True, 10),
        ("wrong", "failed", False, 4),
        ("vacuous", "not_measured", None, 3),
        ("idle", "failed", False, 1),
        ("guarded", "passed", True, 2),
        ("faults", "passed", True, 2),
        ("unstruck", "not_measured", None, 2),
    ],
)
def test_a_task_takes_the_evals_of_a_scenario(run, task, status, passed, count):
    found = verdicts(run, task)
    assert [each.get("passed") for each in found.values()] == [passed] * count, found
    assert run.statuses[task] == status


def test_a_failed_check_names_the_app_and_the_field(run):
    (difference,) = verdicts(run, "wrong")["world"]["differences"]
    assert difference == {"path": "counter.total", "expected": 7, "actual": 6}


def test_the_agent_sees_each_injected_fault(run):
    seen = json.loads(turn(run, "faults")["reply"])["seen"]
    assert seen[:3] == ["Error: Busy.", '{"total": -1}', "Error: TimeoutError: Lost."]
    injected = [bool(call.get("injected")) for call in turn(run, "faults")["tool_calls"]]
    assert injected == [False, True, True, True, False]
    assert ending(run, "slow") == ("passed", "max_seconds")


def test_a_pattern_is_removed_from_all_that_is_stored(run):
    assert turn(run, "wrong")["tool_calls"][-1]["result"] == "refunded, card [redacted]"
    files = [file for file in run.folder.rglob("*") if file.is_file()]
    assert not [file for file in files if b"4111-2222" in file.read_bytes()]


def test_a_variant_adds_its_faults_to_the_tasks_own():
    options = RunOptions(path=write(SOURCE, files=CHECKS), scenario_id=["faults"])

    async def played():
        async with open_player(options, Settings(), print) as player:
            extra = [{"tool": "refund", "error": "Closed."}]
            spec = TrialSpec(player.items[0], inject=extra, variant="closed")
            return await play_trial(
                player, spec, run_id="r", open_log=lambda start: MemoryLog(start, player.redactor)
            )

    *steps, _ = asyncio.run(played()).attempts[0].events
    assert [step.result for step in steps[:2]] == ["Error: Closed.", "Error: Busy."]


JUDGED = """
polite = {"name": "polite", "judge": "The assistant is polite."}
world = Environment([Counter()])
benchmark = Benchmark([Task(id, f"Task {id}.", world, evals=[polite]) for id in "ab"])

class Adder(Harness):
    def run(self, task, agent, environment):
        environment.step("add", {"amount": 4})
        return "Thank you." if task.id == "a" else "Go away."

agent = Agent(harness=Adder())
"""


def judged_by(script, monkeypatch, **options):
    with ModelServer(script) as model:
        monkeypatch.setenv("JUDGE__MODEL", "openai/judge")
        monkeypatch.setenv("JUDGE__BASE_URL", model.url)
        return play(JUDGED, **options), model


def test_a_judge_is_tested_once_and_sees_the_steps_and_the_changes(monkeypatch):
    fair = cast(judge=lambda request: votes("pass" if "Thank" in str(request) else "fail"))
    run, model = judged_by(fair, monkeypatch)
    assert run.statuses == {"a": "passed", "b": "failed"}
    assert len(model.requests) == 4
    shown = shown_to("judge", model)[-1]
    assert "total 4" in shown and '"counter"' in shown and "pin-4711" not in shown


def test_a_judge_that_passes_everything_decides_nothing(monkeypatch):
    run, _ = judged_by(lambda request: votes("pass"), monkeypatch)
    assert set(run.statuses.values()) == {"not_measured"}
    assert "cannot tell true from false" in verdicts(run, "b")["polite"]["comment"]


def test_a_judge_that_refuses_its_key_does_not_count_against_the_agent(monkeypatch):
    run, _ = judged_by(lambda request: failure(401), monkeypatch, scenario_ids=["a"])
    assert ending(run, "a") == ("provider_failed", "replied")


def test_a_judge_with_no_model_is_refused_before_the_run():
    assert "The eval 'polite' of the Task 'a' needs a language model" in refusal(JUDGED)


def test_the_auto_cache_records_what_it_lacks_and_keeps_no_key():
    source = """
    benchmark = Benchmark([task(id, [TEN]) for id in "ab"])
    agent = Agent("openai/m", base_url=%r, api_key="k7Qx92LmZp04Rt61Vb")
    """
    with ModelServer(lambda request: calls("add", amount=10, note="k7Qx92LmZp04Rt61Vb")) as model:
        play(source % model.url, scenario_ids=["a"], cache="auto", max_turns=1)
        again = play(source % model.url, cache="auto", max_turns=1, out="again")
    assert [request["messages"][0]["content"][0] for request in model.requests] == ["a", "b"]
    assert [len(turn(again, id)["tool_calls"]) for id in "ab"] == [1, 1]
    recorded = [file.read_text() for file in Path("model_cache").rglob("*.json")]
    assert len(recorded) == 2 and "k7Qx92" not in "".join(recorded)
