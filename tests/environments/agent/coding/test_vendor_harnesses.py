"""The real Claude Code, Codex and Hermes play a word game against a scripted model."""

import json

import pytest

from tests.environments.agent.coding.jailed import PACKAGES, VENDORS, run_jailed
from tests.environments.agent.coding.vendor_model import KEY

BENCHMARK = '''
import os
from plural import Agent, App, Benchmark, Environment, Task, Verifier, action

class Game(App):
    solved = False

    @action
    def guess(self, word: str) -> str:
        """Guess the word."""
        self.solved = word == "crane"
        return "solved" if self.solved else "wrong"

    def terminated(self):
        return self.solved

def task(id, **rules):
    solved = Verifier(name="solved", score=lambda trial: trial.stop_reason == "terminated")
    environment = Environment(apps=[Game()], **rules)
    return Task(id=id, instructions=f"[script {id}]", environment=environment, verifiers=[solved])

benchmark = Benchmark(tasks=[
    task("open", runtime="local"),
    task("closed", runtime="local", harness_policy={"allowed_capabilities": []}),
    task("sandbox", runtime={"kind": "sandbox", "network": "no-network"}),
    task("limited", limits={"max_turns": 2}),
    task("unpaid"),
    task("refused"),
])
agent = Agent(
    os.environ["MODEL"], harness=os.environ["HARNESS"], instructions="Play well \\U0001f600",
    base_url=os.environ["MODEL_URL"] + "/v1", api_key=os.environ["MODEL_KEY"], price=(1, 2),
)
'''
UNKNOWN = "peek_at_the_hidden_word_before_making_any_move"
PATCH = "*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch"


class ClaudeCode:
    name, model, api = "claude-code", "anthropic/claude-sonnet-4-5", "anthropic"
    package = "claude_agent_sdk"
    guess = "mcp__environment__guess"

    def shell(command):
        return ["Bash", {"command": command}]

    def write(path):
        return ["Write", {"file_path": path, "content": "x"}]

    delegate = ("Agent", {"description": "help", "prompt": "[script helper]"})


class Codex:
    name, model, api = "codex", "openai/gpt-5.5", "responses"
    package = "codex_cli_bin"
    guess = "mcp__environment.guess"

    def shell(command):
        return ["exec_command", {"cmd": command}]

    def write(path):
        return ["apply_patch", PATCH.format(path=path)]

    delegate = ("multi_agent_v1.spawn_agent", {"message": "[script helper]"})


class Hermes:
    name, model, api = "hermes", "openai/small", "chat"
    package = None
    guess = "mcp_environment_guess"

    def shell(command):
        return ["terminal", {"command": command}]

    def write(path):
        return ["write_file", {"path": path, "content": "x"}]

    delegate = ("delegate_task", {"goal": "[script helper]"})


def play(folder, vendor, scripts, model=None):
    (folder / "game.py").write_text(BENCHMARK)
    env = {"HARNESS": vendor.name, "MODEL": model or vendor.model}
    # Each is found as it would be after its install command.
    if vendor.package:
        (folder / "site").mkdir()
        (folder / "site" / vendor.package).symlink_to(PACKAGES / vendor.package)
        env["PYTHONPATH"] = folder / "site"
    else:
        env["PATH"] = f"/usr/bin:/bin:{VENDORS}/bin"
    arguments = ["game.py", "--concurrency=2", *(f"--scenario-id={id}" for id in scripts)]
    return run_jailed(folder, arguments, vendor.api, scripts, env)


pytestmark = pytest.mark.vendor


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(vendor, id=vendor.name, marks=pytest.mark.xdist_group(vendor.name))
        for vendor in (Hermes, ClaudeCode, Codex)
    ],
)
def vendor(request):
    return request.param


@pytest.fixture(scope="module")
def played(vendor, tmp_path_factory):
    folder = tmp_path_factory.mktemp(vendor.name)
    wrong, right = ([vendor.guess, {"word": word}] for word in ("slate", "crane"))
    scripts = {
        "open": [
            vendor.shell("echo $((6 * 7)); env"),
            vendor.write(f"{folder}/granted"),
            wrong,
            right,
        ],
        "closed": [
            *(vendor.shell(f"touch {folder}/denied"), vendor.write(f"{folder}/denied")),
            # Hermes gives up at the third unknown tool in a row.
            *(wrong, vendor.delegate, "I give up."),
        ],
        "sandbox": [
            vendor.shell(f"echo $((6 * 7)); cat {folder}/game.py"),
            [vendor.guess.replace("guess", UNKNOWN), {}],
            right,
        ],
        "refused": [400],
    }
    # The runner alone decides these, so the quickest program stands for all.
    if vendor is Codex:
        scripts |= {"limited": [wrong], "unpaid": [402]}
    return play(folder, vendor, scripts)


def calls(run, task):
    (turn,) = run.transcript(task)["turns"]
    return turn["tool_calls"]


def test_actions_are_steps_and_own_tools_are_recorded_beside_them(played, vendor):
    transcript = played.transcript("open")
    assert (transcript["status"], transcript["stop_reason"]) == ("passed", "terminated")
    shell, write, wrong, right = calls(played, "open")
    assert (shell["tool"], shell["status"], write["status"]) == (vendor.shell("")[0], "ok", "ok")
    assert "42" in shell["result"]
    assert (played.folder.parent / "granted").exists()
    assert [(step["tool"], step["result"]) for step in (wrong, right)] == [
        ("guess", "wrong"),
        ("guess", "solved"),
    ]
    assert "uses its tools on this machine" in " ".join(played.output.split())


def test_model_calls_are_recorded_and_priced(played):
    (turn,) = played.transcript("open")["turns"]
    assert len(turn["model_calls"]) == len(played.requests["open"]) == 4
    for call in turn["model_calls"]:
        assert (call["input_tokens"], call["output_tokens"], call["cost"]) == (11, 7, 25e-6)
    last = turn["model_calls"][-1]
    assert "wrong" in json.dumps(last["input"])
    assert "[script open]" not in json.dumps(last["input"])
    assert last["output"]["tool_calls"][0]["id"] == turn["tool_calls"][-1]["call_id"]
    assert "Play well \U0001f600" in json.dumps(played.requests["open"][0], ensure_ascii=False)


def test_the_key_reaches_the_provider_and_not_the_program(played):
    assert [key.removeprefix("Bearer ") for key in played.requests["keys"]] == [KEY]
    assert "HOME=" in json.dumps(played.requests["open"])
    assert KEY not in json.dumps(played.requests["open"])


def test_denied_tools_do_not_run_and_the_trial_goes_on(played, vendor):
    transcript = played.transcript("closed")
    assert [call["status"] for call in calls(played, "closed")] == [
        "denied",
        "denied",
        "ok",
        "denied",
    ]
    assert not (played.folder.parent / "denied").exists()
    assert "helper" not in played.requests
    assert (transcript["turns"][0]["reply"], transcript["stop_reason"]) == ("I give up.", "replied")
    assert transcript["receipt"]["granted"] == []
    first = played.requests["closed"][0]
    assert "shell is unavailable because" in json.dumps(first)
    assert f'"name": "{vendor.shell("")[0]}"' not in json.dumps(first["tools"])
    assert '"web_search' not in json.dumps(first["tools"])


def test_it_plays_in_a_sandbox_with_no_network_and_cannot_read_the_answer(played):
    assert played.statuses["sandbox"] == "passed"
    looked = calls(played, "sandbox")[0]["result"]
    assert "42" in looked
    assert "No such file" in looked


def test_a_call_of_an_action_that_does_not_exist_is_recorded(played):
    _, unknown, _ = calls(played, "sandbox")
    assert (unknown["tool"].endswith(UNKNOWN), unknown["status"]) == (True, "error")


def test_each_ending_has_its_owner(played, vendor):
    assert played.statuses["refused"] == "agent_raised"
    if vendor is Codex:
        assert played.statuses["unpaid"] == "provider_failed"
        assert played.transcript("limited")["stop_reason"] == "max_turns"
        assert len(played.requests["limited"]) == 2


def test_codex_plays_through_its_code_mode(tmp_path):
    def script(code):
        return ["exec", code]

    guess = script("text(await tools.mcp__environment__guess({word: 'crane'}))")
    patch = json.dumps(PATCH.format(path=tmp_path / "denied"))
    scripts = {
        "closed": [
            script(f"await tools.exec_command({{cmd: 'touch {tmp_path}/denied'}})"),
            script(f"await tools.apply_patch({patch})"),
            guess,
        ],
        "sandbox": [script("text(await tools.exec_command({cmd: 'echo $((6 * 7))'}))"), guess],
    }
    run = play(tmp_path, Codex, scripts, "openai/gpt-5.6-luna")
    assert run.statuses == dict.fromkeys(scripts, "passed"), run.output
    assert "42" in calls(run, "sandbox")[0]["result"]
    assert not (tmp_path / "denied").exists()
    assert "spawn_agent" not in json.dumps(run.requests["closed"][0])
