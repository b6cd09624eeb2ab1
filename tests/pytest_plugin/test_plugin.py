"""`pytest --plurai`, in a real pytest process."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.reports.runs import HOSTILE, HOSTILE_SHOWN
from tests.sinks.fake_collector import FakeCollector
from tests.support.benches import is_running, run_bench, scenario, wait_until, write_bench

ECHO = """
import os, pathlib, time, plurai
def invoke_agent(payload, config):
    text = payload["messages"][0]["content"]
    if text == "refuse":
        raise plurai.HarnessFault("not covered")
    if text == "hang" and not pathlib.Path("pid").exists():
        pathlib.Path("pid.new").write_text(str(os.getpid()))
        os.rename("pid.new", "pid")
        time.sleep(600)
    return "good" * (config["configurable"]["trial"] != 2) if text in ("flaky", "hang") else text
"""
GOOD = [{"name": "is good", "reply_contains": "good"}]
# The vendors' own plugins take seconds to load.
PYTEST = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "plurai", "-ra"]


def bench_saying(**texts):
    scenarios = [scenario(id, [text], GOOD, tags=[f"tag_{id}"]) for id, text in texts.items()]
    return write_bench("bench", ECHO, scenarios)


def run_pytest(*arguments, env=None):
    environment = os.environ | (env or {})
    done = subprocess.run([*PYTEST, *arguments], capture_output=True, text=True, env=environment)
    return done.returncode, done.stdout + done.stderr


def summaries():
    return [json.loads(path.read_text()) for path in sorted(Path().rglob("summary.json"))]


def played(summary):
    return [trial["scenario_id"] for trial in summary["trials"]]


def test_each_scenario_is_a_test_and_all_reach_the_sink_as_one_run():
    bench_saying(a="good", **{HOSTILE: HOSTILE}, c="refuse", d="flaky")
    with FakeCollector() as collector:
        options = ("--plurai-trials", "2", "--junitxml", "j.xml")
        code, output = run_pytest("--plurai", "bench", *options, env=collector.environment())
    assert code == 1
    assert "2 failed, 1 passed, 1 error" in output
    assert f"agent  {HOSTILE_SHOWN}" in output
    assert "\x1b" not in output
    assert "1 of 2 trials failed. This is trial 2." in output
    assert "Sent to otlp: 8 delivered, 0 pending" in output
    cases = ElementTree.parse("j.xml").iter("testcase")
    assert [[each.tag for each in case] for case in cases] == [
        [],
        ["failure"],
        ["error"],
        ["failure"],
    ]
    (summary,) = summaries()
    assert summary["complete"]
    assert len({span.trace_id for span in collector.spans()}) == 8


@pytest.mark.parametrize(
    "choice",
    [["-k", "first or tag_third"], ["bench/simulate.py::first", "bench/simulate.py::third"]],
)
def test_only_the_chosen_scenarios_are_played(choice):
    bench_saying(first="good", second="bad", third="good")
    code, output = run_pytest("--plurai", "bench", *choice)
    assert code == 0, output
    (summary,) = summaries()
    assert (played(summary), summary["complete"]) == (["first", "third"], True)


def test_x_plays_nothing_after_the_failure_and_the_run_can_be_resumed():
    bench = bench_saying(a="good", b="bad", c="good")
    code, output = run_pytest("--plurai", "bench", "--plurai-out", "out", "-x")
    assert (code, played(*summaries())) == (1, ["a", "b"])
    assert "Incomplete: 1 trial to go" in output
    assert run_bench(bench, "--resume").statuses == {"a": "passed", "b": "failed", "c": "passed"}


def test_under_xdist_each_worker_records_a_complete_run_of_its_own_share():
    names = [f"s{number}" for number in range(6)]
    bench_saying(**dict.fromkeys(names, "good"))
    code, output = run_pytest("--plurai", "bench", "-p", "xdist", "-n", "2")
    assert code == 0, output
    first, second = summaries()
    assert sorted(played(first) + played(second)) == names
    assert first["complete"] and second["complete"]
    assert first["run_id"] != second["run_id"]
    assert output.count("Run folder: ") == 2


def test_ctrl_c_ends_the_agent_and_keeps_what_was_played():
    bench_saying(a="good", b="hang")
    command = [*PYTEST, "--plurai", "bench", "-x"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_until(Path("pid").exists)
        process.send_signal(signal.SIGINT)
        output = process.stdout.read()
    assert process.returncode == pytest.ExitCode.INTERRUPTED
    assert played(*summaries()) == ["a"]
    assert "--resume" in output
    wait_until(lambda: not is_running(Path("pid").read_text()))


def test_the_projects_own_tests_run_beside_the_scenarios_and_skips_are_not_played():
    bench_saying(a="good", b="bad")
    Path("test_own.py").write_text("def test_own(): assert 1 + 1 == 2")
    Path("conftest.py").write_text(
        "def pytest_collection_modifyitems(items): items[-1].add_marker('skip')"
    )
    code, output = run_pytest("--plurai", "bench", "--strict-markers", "-W", "error")
    assert (code, played(*summaries())) == (0, ["a"])
    assert "2 passed, 1 skipped" in output


def test_collecting_plays_nothing():
    bench_saying(a="good")
    code, output = run_pytest("--plurai", "bench", "--collect-only", "-q")
    assert (code, output.splitlines()[0]) == (0, "bench/simulate.py::a")
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--plurai", "missing"], "plurai init"),
        (["--plurai", "bench", "--plurai-trials", "0"], "--plurai-trials is 0"),
        (["--plurai", "bench", "--plurai-out", "broken"], "broken is in use"),
        (["--plurai", "bench", "bench/simulate.py::nope"], "no scenario 'nope'"),
        (["--plurai", "broken"], "scenarios/main.json"),
    ],
)
def test_a_mistake_stops_pytest_with_a_message(arguments, words):
    bench_saying(a="good")
    write_bench("broken", ECHO, [{"id": "a", "usr": {}}])
    code, output = run_pytest(*arguments)
    assert code in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERRUPTED)
    assert words in output
    assert "Traceback" not in output


def test_without_the_flag_only_the_entry_module_is_imported():
    Path("test_own.py").write_text(
        "import sys\ndef test_own(): print(sorted(m for m in sys.modules if 'plurai' in m))"
    )
    _, output = run_pytest("-s")
    # The package's own `__init__` brings the helper for its lazy names.
    modules = ["", ".pytest_plugin", ".util", ".util.lazy"]
    assert str([f"plurai_observability{name}" for name in modules]) in output
