"""Whose failure it is, and that it touches no other trial."""

import subprocess
from pathlib import Path

import pytest

from tests.support.benches import SPAWNING_PLURAI, Run, run_bench, scenario, write_bench

HARNESS = """
import asyncio, ctypes, os, subprocess, sys, threading, time
import plurai

MADE_AT_IMPORT = plurai.HarnessFault("made at import")

@plurai.mock("note")
def mock_note(text):
    if text == "broken":
        return {}["missing"]
    if text == "refused":
        plurai.world_state.apply({"new": {"no": "type"}})
    if text == "stuck":
        time.sleep(600)
    if text == "deadly":
        os._exit(9)
    plurai.world_state.apply({"n1": {"text": text}})
    return "noted"

def note(text): raise AssertionError("the real tool ran")
def unanswered(): raise AssertionError("the real tool ran")
note, unanswered = plurai.mock_wrap(note), plurai.mock_wrap(unanswered)

def swallow(call, *args):
    try:
        call(*args)
    except Exception as error:
        return f"{type(error).__name__}: {error}"

def fail(error):
    raise error

async def nested():
    coroutine = asyncio.sleep(0)
    try:
        asyncio.run(coroutine)
    finally:
        coroutine.close()

def noisy():
    print("stray print")
    os.write(1, b'{"op": "done"}\\n')
    subprocess.run(["echo", "from a subprocess"])
    return repr(sys.stdin.read())

def forked():
    if (pid := os.fork()) == 0:
        note("lost")
        os._exit(0)
    os.waitpid(pid, 0)

ACTS = {
    "fine": lambda: "fine",
    "raises": lambda: 1 / 0,
    "agent-fault": lambda: fail(plurai.AgentFault("the bridge crashed")),
    "sys-exit": lambda: sys.exit(0),
    "os-exit": lambda: os._exit(0),
    "segfault": lambda: ctypes.string_at(0),
    "hangs": lambda: time.sleep(600),
    "noisy": noisy,
    "leaves-a-thread": lambda: threading.Thread(target=time.sleep, args=(600,)).start(),
    "harness-fault": lambda: fail(plurai.HarnessFault("not covered")),
    "old-harness-fault": lambda: fail(MADE_AT_IMPORT),
    "caught-harness-fault": lambda: swallow(fail, plurai.HarnessFault("not covered")),
    "harness-then-agent": lambda: (plurai.HarnessFault("first"), fail(plurai.AgentFault("second"))),
    "harness-then-hang": lambda: (plurai.HarnessFault("first"), time.sleep(600)),
    "broken-mock": lambda: swallow(note, "broken"),
    "refused-write": lambda: swallow(note, "refused"),
    "stuck-mock": lambda: note("stuck"),
    "deadly-mock": lambda: note("deadly"),
    "no-handler": lambda: swallow(unanswered),
    "wrong-arguments": lambda: swallow(note, 1, 2),
    "nested-loop": nested,
    "forked-mock": forked,
}

def invoke_agent(payload, config):
    note("before")
    if payload["messages"][0]["content"] == "first":
        return "ready"
    return ACTS[config["configurable"]["scenario_id"]]() or "done"
"""

EXPECTED = {
    "raises": ("agent_raised", "agent", "ZeroDivisionError"),
    "agent-fault": ("agent_raised", "agent", "the bridge crashed"),
    "sys-exit": ("agent_raised", "agent", "SystemExit"),
    "os-exit": ("agent_raised", "agent", "exited with code 0"),
    "segfault": ("agent_raised", "agent", "SIGSEGV"),
    "hangs": ("timed_out", "agent", "--turn-timeout"),
    "harness-fault": ("not_valid", "harness", "not covered"),
    "old-harness-fault": ("not_valid", "harness", "made at import"),
    "caught-harness-fault": ("not_valid", "harness", "not covered"),
    "harness-then-agent": ("not_valid", "harness", "first"),
    "harness-then-hang": ("not_valid", "harness", "first"),
    "broken-mock": ("not_valid", "harness", "The mock of note is broken: KeyError"),
    "refused-write": ("not_valid", "harness", "has no _entity_type"),
    "stuck-mock": ("not_valid", "harness", "The mock of note was still running"),
    "deadly-mock": ("not_valid", "harness", "The mock of note was running"),
    "no-handler": ("not_valid", "harness", '@plurai.mock("unanswered")'),
    "nested-loop": ("not_valid", "harness", "await the coroutine"),
    "forked-mock": ("not_valid", "harness", "forked copy"),
}
PASSING = ["noisy", "leaves-a-thread", "wrong-arguments", "fine"]


@pytest.fixture(scope="module", params=["fresh", "reuse", "spawn"])
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    scenarios = [scenario(name, ["first", "second"]) for name in [*EXPECTED, *PASSING]]
    world = {"n1": {"_entity_type": "note", "text": ""}}
    bench = write_bench(folder / "bench", HARNESS, scenarios, world=world)
    flags = ["--turn-timeout", "4", "--concurrency", "6"]
    if request.param != "spawn":
        return run_bench(bench, *flags, "--isolation", request.param, out=folder / "out")
    command = [*SPAWNING_PLURAI, "run", bench, "--out", folder / "out", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    return Run(folder / "out", done.returncode, done.stdout + done.stderr)


def test_each_failure_has_its_status_and_the_rest_pass(run):
    statuses = {name: status for name, (status, _, _) in EXPECTED.items()}
    assert run.statuses == statuses | dict.fromkeys(PASSING, "passed")
    assert run.code == 1
    assert "Traceback" not in run.output


def test_each_fault_names_its_owner_cause_and_turn(run):
    for name, (_, owner, words) in EXPECTED.items():
        fault = run.transcript(name)["faults"][0]
        assert (name, fault["owner"], fault["turn"]) == (name, owner, 2)
        assert words in fault["message"]
    assert len(run.transcript("harness-fault")["faults"]) == 1


def test_a_turn_that_ends_in_a_fault_keeps_its_calls_and_writes(run):
    for name in ("raises", "os-exit", "segfault", "hangs"):
        transcript = run.transcript(name)
        _, last = transcript["turns"]
        assert (last["user"], last["reply"]) == ("second", "")
        assert [(c["tool"], c["result"]) for c in last["tool_calls"]] == [("note", "noted")]
        assert transcript["world_changes"] == {"n1": {"text": "before"}}
        assert transcript["verdicts"] == []


def test_stray_output_lands_in_the_trials_own_log(run):
    log = (run.trial_folder("noisy") / "child.log").read_text()
    assert log.splitlines() == ["stray print", '{"op": "done"}', "from a subprocess"]
    assert run.transcript("noisy")["turns"][1]["reply"] == "''"
    assert not (run.trial_folder("fine") / "child.log").exists()


def test_the_trials_folder_shows_where_it_raised_crashed_or_hung(run):
    assert "1 / 0" in (run.trial_folder("raises") / "traceback.txt").read_text()
    for name in ("segfault", "hangs"):
        assert "in invoke_agent" in (run.trial_folder(name) / "child.log").read_text()


def test_the_agent_gets_a_tool_error_from_a_broken_mock_or_its_own_mistake(run):
    for name in ("broken-mock", "wrong-arguments"):
        turn = run.transcript(name)["turns"][1]
        assert turn["reply"].startswith("MockToolError")
        assert turn["tool_calls"][1]["status"] == "error"


def test_the_time_budget_covers_all_turns():
    harness = "import time\ndef invoke_agent(payload): time.sleep(0.2); return 'slow'"
    bench = write_bench("bench", harness, [scenario(script=["again"] * 50)])
    run = run_bench(bench, "--scenario-time-budget", "0.5")
    assert run.statuses == {"s1": "timed_out"}
    assert len(run.transcript()["turns"]) <= 3
    assert "--scenario-time-budget" in run.transcript()["faults"][0]["message"]


def test_a_set_up_hook_that_hangs_is_not_the_agents_failure():
    harness = """
        import time
        def seed_state(context, world, resume_seed): time.sleep(600)
        def invoke_agent(payload): return "never"
    """
    run = run_bench(write_bench("bench", harness), "--turn-timeout", "0.3")
    assert (run.statuses, run.code) == ({"s1": "not_valid"}, 3)


def test_losing_the_template_costs_only_the_trials_in_play():
    harness = """
        import os, signal, time
        def invoke_agent(payload):
            if payload["messages"][0]["content"] == "kill":
                os.kill(os.getppid(), signal.SIGKILL)
                time.sleep(600)
            return "alive"
    """
    bench = write_bench("bench", harness, [scenario("a", ["kill"]), scenario("b"), scenario("c")])
    run = run_bench(bench, "--concurrency", "1")
    assert run.statuses == {"a": "not_valid", "b": "passed", "c": "passed"}
    assert "Nothing is preloaded" not in run.output


def test_a_script_that_the_child_plays_unasked_stops_at_its_first_failure():
    harness = """
        import os, time
        import plurai

        @plurai.mock_wrap
        @plurai.mock("note")
        def note(text):
            return text

        ENDINGS = {
            "raise": lambda: 1 / 0,
            "exit": lambda: os._exit(3),
            "hang": lambda: time.sleep(60),
            "fault": lambda: plurai.HarnessFault("caught"),
        }

        def invoke_agent(payload):
            text = payload["messages"][0]["content"]
            open(f"heard-{text}", "w").close()
            note(text)
            ENDINGS.get(text, dict)()
            return text
    """
    statuses = {"raise": "agent_raised", "exit": "agent_raised"}
    statuses |= {"hang": "timed_out", "fault": "not_valid", "three": "passed"}
    scenarios = [scenario(end, ["one", "two", end, f"after-{end}"]) for end in statuses]
    flags = ["--turn-timeout", 2, "--isolation", "reuse", "--concurrency", 1]
    run = run_bench(write_bench("b", harness, scenarios), *flags)
    assert run.statuses == statuses
    assert [path.name for path in Path().glob("heard-after-*")] == ["heard-after-three"]
    for end in statuses:
        turns = run.transcript(end)["turns"][:3]
        assert [[call["result"] for call in turn["tool_calls"]] for turn in turns] == [
            ["one"],
            ["two"],
            [end],
        ]
        assert turns[2]["started_at"] <= turns[2]["tool_calls"][0]["started_at"]
