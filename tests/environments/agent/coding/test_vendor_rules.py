"""What holds around a vendor's program. None is started: a script stands in where one is needed."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from plurai_observability.environments.agent.built_in import vendor_harness
from tests.support.benches import run_bench
from tests.support.model_server import ModelServer, calls

BENCHMARK = """
from plural import Agent, App, Benchmark, Environment, Task, Verifier, action

class Game(App):
    @action
    def guess(self, word: str) -> str:
        "Guess the word."

environment = Environment(apps=[Game()], **{rules!r})
verifiers = [Verifier(name="answered", score=lambda trial: trial.response == "crane")]
task = Task(id="s1", instructions="Go.", environment=environment, verifiers=verifiers)
benchmark = Benchmark(tasks=[task])
agent = Agent(**{agent!r})
"""
# Reads the settings that Hermes would, lists the actions, and makes one request.
PROGRAM = """
import json, os, urllib.request
settings = json.load(open(os.path.expanduser("~/.hermes/config.yaml")))
def post(url, body):
    return json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
post(settings["mcp_servers"]["environment"]["url"], {{"id": 1, "method": "tools/list"}})
messages = [{{"role": "user", "content": "Go."}}]
request = {{"model": "costly", "messages": messages, "tools": {tools!r}}}
answer = post(settings["model"]["base_url"] + "/chat/completions", request)
print(answer["choices"][0]["message"]["content"])
"""
ACTIONS = [{"type": "function", "function": {"name": "mcp_environment_guess"}}]


def play(program="raise SystemExit('too old')", rules=None, script=("crane",), flags=(), **agent):
    rules = {"runtime": "local"} | (rules or {})
    for name in ("hermes", "claude") if program else ():
        Path(name).write_text(f"#!{sys.executable}\n{program}")
        Path(name).chmod(0o755)
    with ModelServer(script) as server:
        model = {"model": "openai/small", "base_url": server.url, "api_key": "test"}
        agent = model | {"harness": "hermes"} | agent
        Path("game.py").write_text(BENCHMARK.format(rules=rules, agent=agent))
        run = run_bench("game.py", *flags, env={"PATH": os.getcwd()})
    run.output, run.requests = " ".join(run.output.split()), server.requests
    return run


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"program": None}, 'Install it with: pipx install "hermes-agent[mcp]"'),
        ({"rules": {"runtime": {}}}, 'To accept that, set "kind": "local"'),
        ({"flags": ["--cache=record"]}, "Leave out --cache"),
        ({"harness": "claude-code"}, "speaks only the API of anthropic"),
        ({"api_key": None, "base_url": None}, "Set api_key= or OPENAI_API_KEY"),
        (
            {"rules": {"harness_policy": {"denied_capabilities": ["file_edit"]}}},
            "Add code_execution and file_read and shell to denied_capabilities",
        ),
    ],
)
def test_a_run_that_cannot_work_is_refused(options, message):
    run = play(**options)
    assert (run.code, message in run.output) == (2, True), run.output


@pytest.mark.parametrize(
    ("name", "denied", "by_runtime", "undone"),
    [
        ("claude-code", {"web_search"}, set(), []),
        ("claude-code", {"shell", "file_edit"}, set(), []),
        ("claude-code", {"file_read"}, set(), [("file_read", "shell")]),
        ("codex", {"code_execution"}, set(), [("code_execution", "shell")]),
        ("codex", {"network_fetch"}, {"network_fetch"}, []),
        ("codex", {"file_edit"}, {"file_edit"}, [("file_edit", "shell")]),
        ("hermes", {"shell"}, set(), [("shell", "code_execution")]),
        ("hermes", {"file_edit"}, {"file_edit"}, [("file_edit", "file_read")]),
    ],
)
def test_a_denial_is_undone_by_a_tool_that_does_the_same(name, denied, by_runtime, undone):
    assert list(vendor_harness(name).unenforceable(denied, by_runtime)) == undone


@pytest.mark.parametrize("program", ["raise SystemExit('too old')", PROGRAM.format(tools=[])])
def test_a_program_that_never_offers_the_actions_is_not_the_agents_failure(program):
    run = play(program=program)
    assert run.statuses == {"s1": "not_valid"}
    assert "did not get as far as" in run.transcript()["faults"][0]["message"]


def test_a_program_that_is_slow_to_start_is_not_the_agents_failure():
    rules, flags = {"limits": {"max_seconds": 0.001}}, ["--turn-timeout=2"]
    run = play(program="import signal; signal.pause()", rules=rules, flags=flags)
    assert run.statuses == {"s1": "not_valid"}
    assert "did not start in 2 seconds" in run.transcript()["faults"][0]["message"]


def test_the_runner_retries_and_calls_only_the_agents_model():
    run = play(program=PROGRAM.format(tools=ACTIONS), script=[429, "crane"])
    assert run.statuses == {"s1": "passed"}
    assert [request["model"] for request in run.requests] == ["small", "small"]


def test_a_call_that_the_program_never_answered_is_recorded():
    run = play(program=PROGRAM.format(tools=ACTIONS), script=[calls("terminal", command="ls")])
    (call,) = run.transcript()["turns"][0]["tool_calls"]
    assert (call["tool"], call["args"], call["status"]) == ("terminal", {"command": "ls"}, "error")


def test_a_denied_search_is_not_had_from_the_provider():
    program = PROGRAM.format(tools=[*ACTIONS, {"type": "web_search"}])
    run = play(program=program, rules={"runtime": {"kind": "local", "network": "no-network"}})
    assert (run.statuses, run.requests) == ({"s1": "agent_raised"}, [])


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_by_default_the_program_cannot_read_the_benchmark():
    Path("bwrap").symlink_to(shutil.which("bwrap"))
    looks = f"import os; assert not os.path.exists({os.path.abspath('game.py')!r})"
    run = play(program=looks + PROGRAM.format(tools=ACTIONS), rules={"runtime": {}})
    assert run.statuses == {"s1": "passed"}, run.output
    assert run.transcript()["receipt"]["runtime"]["kind"] == "sandbox"
