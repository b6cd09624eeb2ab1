"""A run that is stopped continues where it was."""

import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.benches import (
    PLURAI,
    SPAWNING_PLURAI,
    is_running,
    plurai,
    run_bench,
    scenario,
    wait_until,
    write_bench,
)

HARNESS = """
import os, pathlib, subprocess, time
import agent

def invoke_agent(payload, config):
    name = config["configurable"]["scenario_id"]
    if payload["messages"][0]["content"] == "first":
        with open("played", "a") as played:
            played.write(name)
    elif name == "c" and not os.path.exists("stuck"):
        grandchild = subprocess.Popen(["sleep", "600"])
        pathlib.Path("stuck").write_text(f"{os.getpid()} {grandchild.pid}")
        time.sleep(600)
    return "hi"
"""


@pytest.fixture
def bench():
    scenarios = [scenario(name, ["first", "second"]) for name in "abcd"]
    return write_bench("bench", HARNESS, scenarios, files={"agent.py": ""})


def stored(query):
    with closing(sqlite3.connect("out/run.sqlite")) as connection:
        return connection.execute(query).fetchone()[0]


def start_and_get_stuck(bench, command=(PLURAI,)):
    runner = subprocess.Popen(
        [*command, "run", bench, "--out", "out", "--concurrency", "1"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    pids = wait_until(lambda: Path("stuck").exists() and Path("stuck").read_text().split())
    wait_until(lambda: stored("SELECT count(*) FROM events") == 5)
    return runner, pids


@pytest.mark.parametrize("command", [(PLURAI,), SPAWNING_PLURAI], ids=["forked", "spawned"])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_resume_plays_only_the_unfinished_trials(bench, command, sent):
    runner, pids = start_and_get_stuck(bench, command)
    runner.send_signal(sent)
    output, _ = runner.communicate()
    wait_until(lambda: not any(map(is_running, pids)))
    if sent != signal.SIGKILL:
        assert runner.returncode == 130
        assert "2 trials to go. plurai run --out out --resume" in output
        assert "Traceback" not in output
        assert '"complete": false' in Path("out/summary.json").read_text()
    Path("out/trials/a/1/transcript.json").write_text('{"cut')

    assert plurai("run", "--out", "out", "--resume").returncode == 0
    assert Path("played").read_text() == "abccd"
    run = run_bench(bench, "--resume")
    assert Path("played").read_text() == "abccd"
    assert (run.summary["complete"], run.summary["counts"]["passed"]) == (True, 4)
    assert [len(run.transcript(name)["turns"]) for name in "abcd"] == [2] * 4
    assert stored("SELECT count(*) FROM events") == 8


def test_a_run_that_is_being_written_cannot_be_resumed(bench):
    runner, _ = start_and_get_stuck(bench)
    second = run_bench(bench, "--resume")
    runner.kill()
    runner.communicate()
    assert second.code == 2
    assert "Another run is writing" in second.output


@pytest.mark.parametrize(
    ("file", "edit", "named"),
    [
        ("scenarios/main.json", lambda text: text.replace("second", "other"), "the scenarios"),
        ("simulate.py", lambda text: text + "x = 1", "the module simulate"),
        ("agent.py", lambda text: "x = 1", "the module agent"),
        ("plurai.config.yaml", lambda text: "redact: [x]", "plurai.config.yaml"),
    ],
)
def test_resume_refuses_a_changed_bench(bench, file, edit, named):
    run_bench(bench, "--scenario-id", "a")
    path = bench / file
    path.write_text(edit(path.read_text() if path.exists() else ""))
    run = run_bench(bench, "--resume")
    assert run.code == 2
    assert f"has changed since this run began: {named}" in run.output


def test_a_folder_that_holds_a_run_needs_resume_and_its_own_options(bench):
    run_bench(bench, "--scenario-id", "a")
    again, more = run_bench(bench), run_bench(bench, "--resume", "--trials", 2)
    assert (again.code, more.code) == (2, 2)
    assert "--resume" in again.output
    assert "--trials cannot change" in more.output
    assert run_bench(bench, "--resume", "--trials", 1, "--concurrency", 2).code == 0


def test_a_full_disk_ends_the_run_with_a_store_that_resumes():
    harness = "def invoke_agent(payload): return 'x' * 200_000"
    bench = write_bench("bench", harness, [scenario(f"s{n}") for n in range(12)])
    # Past this size a write fails as it does on a full disk.
    command = ["sh", "-c", 'ulimit -f 2000; exec "$0" "$@"', PLURAI, "run", bench, "--out", "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 3
    assert "the disk has room" in done.stderr
    assert "Traceback" not in done.stderr
    assert run_bench(bench, "--resume").summary["counts"]["passed"] == 12


def test_a_disk_that_is_full_for_the_agent_does_not_count_against_it():
    harness = """
        import os
        def invoke_agent(payload):
            os.write(os.open(os.environ["NOTES"], os.O_WRONLY), b"note")
            return "noted"
    """
    bench = write_bench("bench", harness)
    run = run_bench(bench, env={"NOTES": "/dev/full"})
    assert (run.code, run.summary["trials"]) == (3, [])
    assert "The disk was full for scenario s1" in run.output
    assert run_bench(bench, "--resume", env={"NOTES": "/dev/null"}).statuses == {"s1": "passed"}


def test_a_full_disk_that_a_scenario_injects_is_the_agents_to_handle():
    harness = """
        import plurai
        save = plurai.mock_wrap(plurai.mock("print")(print))
        def invoke_agent(payload):
            save()
    """
    full = {"tool": "print", "error": "OSError: [Errno 28] No space left on device"}
    bench = write_bench("bench", harness, [scenario(inject=[full])])
    assert run_bench(bench).statuses == {"s1": "agent_raised"}


def test_a_secret_in_the_agents_version_is_not_stored():
    bench, token = write_bench("bench", "def invoke_agent(payload): return 'hi'"), "t0ken-" * 4
    run = run_bench(bench, "--agent-version", f"v{token}", env={"DEPLOY_TOKEN": token})
    assert run.code == 0
    assert token.encode() not in (run.folder / "run.sqlite").read_bytes()
