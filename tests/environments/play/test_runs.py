"""A Benchmark is run, resumed, delivered and exported as a bench is."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from plurai.testing import MemorySink
from tests.environments.playing import ending, play, turn, write
from tests.models.cast import cast, votes
from tests.support import REPOSITORY
from tests.support.benches import PLURAI, Run, is_running, plurai, run_bench, wait_until
from tests.support.model_server import ModelServer, calls

ADDS_ONE = """
class Player(Harness):
    def run(self, task, agent, environment):
        while task.id == "b" and not os.path.exists("go"):
            with open("waiting", "w") as file:
                print(os.getpid(), file=file)
            time.sleep(600)
        return environment.step("add", {"amount": 1})

shared = [Counter()]
half = Verifier(name="half", score=lambda trial: 0.5, reward=lambda step: 2, threshold=0.5)
benchmark = Benchmark([task(id, [half], shared, tags=[id * 2]) for id in "abc"], name="sums")
agent = Agent(harness=Player())
"""


def test_each_trial_has_its_own_state_and_reaches_the_sink():
    sink = MemorySink()
    run = play(ADDS_ONE, tags=["aa", "cc"], trials=2, concurrency=2, sink=sink)
    assert [turn(run, id, n)["reply"] for id in "ac" for n in (1, 2)] == ["total 1"] * 4
    assert run.summary["pass_hat_k"] == {"1": 1, "2": 1}
    assert run.summary["delivery"]["delivered"] == 4
    assert {trial["set_id"] for trial in run.summary["trials"]} == {"sums"}
    delivered = sink.trials[0]
    assert [event.kind for event in delivered.events] == ["tool", "turn"]
    assert (delivered.events[0].reward, delivered.result.stop_reason) == (2, "replied")


def test_an_interrupted_run_leaves_no_process_and_resumes():
    path, waiting = write(ADDS_ONE), Path("waiting")
    command = [PLURAI, "run", path, "--out", "out", "--concurrency", "1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        harness = int(wait_until(lambda: waiting.exists() and waiting.read_text()))
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    wait_until(lambda: not is_running(harness))
    run = Run(Path("out"), 0, "")
    before = run.transcript("a")
    with pytest.raises(ValueError, match=r"changed since this run began: the file bench\.py"):
        play(ADDS_ONE + "# edited\n", resume=True)
    Path("go").touch()
    assert play(ADDS_ONE, resume=True).statuses == dict.fromkeys("abc", "passed")
    assert run.transcript("a") == before


def test_a_run_does_not_resume_with_another_prompt_file():
    source = """
    class Prompted(Harness):
        def run(self, task, agent, environment):
            return open("prompt.md").read()

    benchmark, agent = Benchmark([task("a")]), Agent(harness=Prompted())
    """
    play(source, files={"prompt.md": "Be bold."})
    with pytest.raises(ValueError, match=r"changed since this run began: the file prompt\.md"):
        play(source, files={"prompt.md": "Be calm."}, resume=True)


def test_the_word_game_gives_each_agent_a_run_to_compare_and_export():
    played = run_bench(REPOSITORY / "examples/word_game/benchmark.py")
    assert played.code == 1 and "--scenario-id word-3 --agent in-order" in played.output
    passes = {
        name: Run(played.folder / name, 0, "").summary["counts"]["passed"]
        for name in ("eliminator", "in-order")
    }
    assert passes == {"eliminator": 4, "in-order": 2}
    compared = plurai("compare", "out/in-order", "out/eliminator")
    assert compared.returncode == 0 and "FIXED word-3" in compared.stdout

    assert plurai("export", "out/in-order").returncode == 0
    lines = Path("out/in-order/trajectories.jsonl").read_text().splitlines()
    won, _, lost, _ = map(json.loads, lines)
    assert won["steps"][-1] == {
        "app": "word_game",
        "action": "guess",
        "arguments": {"word": "cloud"},
        "observation": "cloud =====",
        "reward": 1,
        "rewards": {"solved": 1},
        "terminated": True,
        "truncated": False,
    }
    assert won["first_observation"].startswith("Each letter") and won["scores"] == {"solved": 1}
    assert [step["truncated"] for step in lost["steps"]] == [False] * 5 + [True]
    assert lost["total_reward"] == pytest.approx(sum(step["reward"] for step in lost["steps"]))
    assert (lost["stop_reason"], lost["scores"]) == ("max_steps", {"solved": 0})


def test_the_order_desk_behaves_alike_as_a_python_app_and_over_mcp():
    run = run_bench(REPOSITORY / "examples/order_desk/benchmark.py")
    assert run.code == 0, run.output
    for request in ("in-time", "too-late", "unknown"):
        assert turn(run, f"python-{request}")["reply"] == turn(run, f"mcp-{request}")["reply"]
    assert len(run.statuses) == 6 and "Warning" not in run.output


def test_the_manuals_examples_run(monkeypatch):
    manual = (REPOSITORY / "docs/environments.md").read_text(encoding="utf-8")
    safe, _, checked, one_move, _ = re.findall(r"```python\n(.*?)```", manual, re.S)
    with ModelServer([calls("turn", number=n) for n in (50, 62, 62)]) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        source = f"{safe}{one_move}agents = [agent, Agent(agent.model, harness=OneMove())]"
        native = play(source, agent="gpt-4o-mini")
        custom = play(source, agent="gpt-4o-mini-one-move", out="custom")
    assert [call["result"] for call in turn(native, "safe-1")["tool_calls"]] == ["higher", "open"]
    assert ending(native, "safe-1") == ending(custom, "safe-1") == ("passed", "terminated")
    script = [calls("turn", number=62), calls("turn", number=62)]
    with ModelServer(script) as model, ModelServer(cast(judge=[votes("pass")])) as judge:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("JUDGE__MODEL", "openai/judge")
        monkeypatch.setenv("JUDGE__BASE_URL", judge.url)
        assert play(safe + checked, out="checked").statuses == {"jammed": "passed"}


def published_examples(shared):
    """The pages hold each block of code on one line, with runs of spaces for its line breaks."""
    pages = [page.read_text(encoding="utf-8") for page in sorted(shared.glob("seeds/00[34]_*"))]
    for block in re.findall(r"^python\n(.+)$", "\n".join(pages), re.M):
        code = re.sub(r" {2,}", lambda run: "\n" + " " * (len(run[0]) // 4 * 4), block)
        yield re.sub(r"\)(?=[a-z])", ")\n", code)


def test_the_published_examples_run_unchanged(shared):
    blocks = list(published_examples(shared))
    assert len(blocks) == 3
    source = "\n".join(
        [*blocks, 'benchmark = Benchmark([task("t", apps=[OrderDesk(), Wordle()])])']
    )
    with ModelServer(["I would guess crane."]) as model:
        Path(".env").write_text(f"OPENAI_BASE_URL={model.url}\nOPENAI_API_KEY=from-the-file\n")
        run = play(source)
    assert ending(run, "t") == ("passed", "replied")
    assert turn(run, "t")["reply"] == "I would guess crane."
    assert [t["function"]["name"] for t in model.requests[0]["tools"]] == ["lookup_order", "guess"]
    assert model.headers[0]["Authorization"] == "Bearer from-the-file"
