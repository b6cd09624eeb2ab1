"""What `plurai run` prints, writes and exits with."""

import json
import os
import pty
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.benches import PLURAI, plurai, run_bench, scenario, write_bench

ECHO = """
import plurai
def invoke_agent(payload, config):
    text = payload["messages"][0]["content"]
    if text == "refuse":
        raise plurai.HarnessFault("not covered")
    return text if text != "flaky" else "good" * (config["configurable"]["trial"] > 1)
"""
GOOD = [{"name": "is good", "reply_contains": "good"}]


def bench_saying(**texts):
    return write_bench("bench", ECHO, [scenario(id, [text], GOOD) for id, text in texts.items()])


def test_the_summary_counts_statuses_and_leaves_unscored_trials_out_of_pass_hat_k():
    run = run_bench(bench_saying(a="good", b="flaky", c="refuse"), "--trials", 2)
    summary = run.summary
    assert (summary["format"], summary["complete"], summary["delivery"]) == (1, True, None)
    assert {k: v for k, v in summary["counts"].items() if v} == {
        "passed": 3,
        "failed": 1,
        "not_valid": 2,
    }
    assert summary["pass_hat_k"] == {"1": 0.75, "2": 0.5}
    assert summary["trials"][0] == {
        "set_id": "main",
        "scenario_id": "a",
        "trial": 1,
        "status": "passed",
        "trace_url": None,
        "transcript": "trials/a/1/transcript.json",
    }
    assert "3 of 4 scored trials passed (75.0%), 2 unscored" in run.output


def test_failures_come_first_with_owner_check_and_a_command_that_reruns_them():
    run = run_bench(bench_saying(**{"c": "refuse", "-it's $(bad)": "bad", "a": "good"}))
    lines = run.output.split("\n\n", 1)[1].splitlines()
    assert lines[0] == "FAILED -it's $(bad)"
    assert lines[1].startswith("  agent: is good: expected")
    assert "  harness, turn 1: not covered\n  at bench/simulate.py, line 6\n" in run.output
    again = plurai(*shlex.split(lines[3].removeprefix("  rerun: plurai ")))
    assert (again.returncode, run.code) == (1, 1)
    assert "0 of 1 scored trial passed" in again.stdout
    assert len(list(Path("runs").iterdir())) == 1


def test_many_failures_fit_a_screen_and_do_not_hide_a_broken_bench():
    run = run_bench(bench_saying(**{f"s{n}": "bad" * 500 for n in range(60)}, last="refuse"))
    assert len(run.output.split("\n\n", 1)[1].splitlines()) <= 24
    assert len(run.output.splitlines()) <= 36
    assert "NOT_VALID last" in run.output
    assert "57 more trials did not pass" in run.output


def test_unscored_trials_alone_exit_with_three():
    assert run_bench(bench_saying(a="good", c="refuse")).code == 3


def test_a_terminal_gets_a_progress_bar_and_no_escape_code_of_the_agents():
    bench = bench_saying(**{"[bold]x\x1b]0;title\x07": "\x1b[2J [red]bad"})
    leader, follower = pty.openpty()
    with subprocess.Popen(
        [PLURAI, "run", bench], stdout=follower, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(follower)
        shown = b""
        with open(leader, "rb", buffering=0) as screen:
            try:
                while chunk := screen.read(4096):
                    shown += chunk
            except OSError:
                pass  # Linux ends a terminal's output this way.
    text = shown.decode()
    assert "━" in text
    assert "[bold]x\\x1b]0;title\\x07" in text
    assert "[red]bad" in text
    assert "\x1b[2J" not in text
    assert "\x07" not in text


def test_any_scenario_id_is_kept_as_typed_and_written_inside_the_run_folder():
    ids = ["../x", "CON", "A", "a", "é" * 300, ".", "a/b"]
    run = run_bench(bench_saying(**dict.fromkeys(ids, "good")))
    assert [run.transcript(id)["scenario_id"] for id in ids] == ids
    folders = {run.trial_folder(id).resolve().parent for id in ids}
    assert {folder.parent for folder in folders} == {run.folder / "trials"}
    assert len({folder.name.lower() for folder in folders} - {"con"}) == len(ids)


def test_secrets_and_patterns_are_redacted_in_every_file_but_scored_as_they_were():
    key = 'sk-"quoted"-0123456789abcdef'
    harness = """
        import json, os, plurai
        @plurai.mock("pay")
        def pay(card): return json.dumps({"key": os.environ["SHOP_API_KEY"]})
        def invoke_agent(payload):
            print(os.environ["SHOP_API_KEY"])
            plurai.mock_wrap(pay)(4111111111111111)
            if payload["messages"][0]["content"] == "raise":
                raise ValueError(os.environ["SHOP_API_KEY"])
            return "card 4111111111111111"
    """
    evals = [{"name": "saw it", "reply_contains": "4111111111111111"}]
    scenarios = [scenario("a", ["4111111111111111"], evals), scenario("b", ["raise"])]
    bench = write_bench("bench", harness, scenarios, config={"redact": [r"\d{16}"]})
    run = run_bench(bench, env={"SHOP_API_KEY": key})
    assert run.statuses == {"a": "passed", "b": "agent_raised"}
    assert run.transcript("a")["turns"][0]["reply"] == "card [redacted]"
    files = [path.read_bytes() for path in run.folder.rglob("*") if path.is_file()]
    for content in [*files, run.output.encode()]:
        assert b"0123456789abcdef" not in content
        assert b"4111111111111111" not in content


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing"], "plurai init"),
        (["bench", "--scenario-id", "nope"], "nope"),
        (["bench", "--trials", "0"], "--trials"),
        (["bench", "--turn-timeout", "nan"], "--turn-timeout"),
        (["bench", "--resume"], "--out"),
        (["bench", "--out", "bench/simulate.py"], "--out"),
        (["bench/scenarios/main.json"], "--scenario-set-id"),
    ],
)
def test_bad_arguments_exit_with_two_and_no_traceback(arguments, words):
    bench_saying(a="good")
    done = plurai("run", *arguments)
    assert done.returncode == 2
    assert words in done.stderr
    assert "Traceback" not in done.stderr
    assert not Path("runs").exists()


def test_an_eval_that_names_an_unknown_tool_draws_a_warning():
    evals = [{"name": "never", "tool_not_called": "refnud"}]
    bench = write_bench("b", ECHO, [scenario(evals=evals)], config={"tools": {"refund": {}}})
    assert "'refnud', which the bench does not know. It knows refund." in run_bench(bench).output


def test_the_second_command_takes_the_harness_as_a_flag():
    harness = bench_saying(a="good", b="bad") / "simulate.py"
    command = [f"{PLURAI}-run-simulation", "--agent-module-path", harness, "--out", "out"]
    done = subprocess.run([*command, "--scenario-set-id", "main", "--scenario-id", "a"])
    assert done.returncode == 0
    assert len(json.loads(Path("out/summary.json").read_text())["trials"]) == 1
