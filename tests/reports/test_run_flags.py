"""`--junit`, `--min-pass-rate` and `--live`."""

import subprocess
from itertools import takewhile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from plurai_observability.reports.junit import junit_xml
from plurai_observability.store.reader import RunStore
from plurai_observability.store.summary import summarize
from tests.reports.runs import HOSTILE, HOSTILE_SHOWN, write_run
from tests.support import EXAMPLES
from tests.support.benches import PLURAI, plurai, run_bench, scenario, write_bench

ECHO = """
import os, pathlib, time, plurai
def invoke_agent(payload):
    text = payload["messages"][0]["content"]
    if text == "refuse":
        raise plurai.HarnessFault("not covered")
    if text == "crash":
        raise KeyError("oops")
    while text == "wait" and not pathlib.Path("go").exists():
        time.sleep(0.02)
    return os.environ.get("SHOP_API_KEY", text)
"""
GOOD = [{"name": "is good", "reply_contains": "good"}]


def bench_saying(*texts):
    scenarios = [scenario(f"s{number}", [text], GOOD) for number, text in enumerate(texts)]
    return write_bench("bench", ECHO, scenarios)


def test_junit_tells_the_agents_failures_from_unscored_trials_and_keeps_text_as_text():
    run = run_bench(bench_saying("good", HOSTILE + "\uffff", "crash", "refuse"), "--junit", "a/j")
    assert run.code == 1
    root = ElementTree.parse("a/j").getroot()
    for group in (root, root.find("testsuite")):
        assert [group.get(name) for name in ("tests", "failures", "errors")] == ["4", "2", "1"]
    assert {
        case.get("name"): [(each.tag, each.get("type")) for each in case]
        for case in root.iter("testcase")
    } == {
        "s0": [],
        "s1": [("failure", "failed")],
        "s2": [("failure", "agent_raised")],
        "s3": [("error", "not_valid")],
    }
    text = root.find(".//failure").text
    assert f"agent  {HOSTILE_SHOWN}\\uffff" in text
    assert text.endswith("rerun: plurai run bench --scenario-id s1")


def test_junit_has_a_file_for_each_agent_of_a_benchmark():
    run_bench(EXAMPLES / "word_game/benchmark.py", "--scenario-id", "word-3", "--junit", "j.xml")
    failures = {f.name: ElementTree.parse(f).getroot().get("failures") for f in Path().glob("j*")}
    assert failures == {"j-eliminator.xml": "0", "j-in-order.xml": "1"}


def test_junit_lists_the_trials_that_a_stopped_run_never_played():
    with RunStore(write_run("out", {HOSTILE: "P"}, trials=2)) as store:
        played, unplayed = ElementTree.fromstring(junit_xml(summarize(store))).iter("testcase")
    assert (played.get("name"), played.get("time")) == (f"{HOSTILE_SHOWN} [trial 1]", "2.000")
    assert unplayed.find("error").get("type") == "not_played"


@pytest.mark.parametrize(
    ("texts", "least", "code"),
    [
        (["good", "good", "good", "bad"], "0.75", 0),
        (["good", "good", "good", "bad"], "0.76", 1),
        (["good", "bad", "refuse"], "0.5", 3),
        (["refuse"], "0", 3),
    ],
)
def test_min_pass_rate_forgives_failures_but_not_unscored_trials(texts, least, code):
    assert run_bench(bench_saying(*texts), "--min-pass-rate", least).code == code


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [
        ("--min-pass-rate", "90", "0.9 for 90%"),
        ("--min-pass-rate", "nan", "from 0 to 1"),
        ("--junit", "bench", "Cannot write bench"),
    ],
)
def test_a_bad_value_is_refused_before_anything_is_played(flag, value, words):
    done = plurai("run", bench_saying("good"), flag, value)
    assert done.returncode == 2
    assert words in done.stderr
    assert not Path("runs").exists()


def test_live_prints_a_turn_while_the_next_is_still_being_played():
    bench = write_bench("bench", ECHO, [scenario("s", [f"{HOSTILE}\nPASSED", "wait"], GOOD)])
    command = [PLURAI, "run", bench, "--live"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        first = list(takewhile(lambda line: not line.startswith("  agent"), process.stdout))
        Path("go").touch()
        rest = process.stdout.read()
    assert first[2:] == [
        "== s, trial 1\n",
        "Turn 1\n",
        f"  user   {HOSTILE_SHOWN}\n",
        "         PASSED\n",
    ]
    assert "Turn 2\n  user   wait\n  agent  wait\nFAILED\n  FAIL   is good: expected" in rest


def test_live_prints_no_secret():
    key = "sk-0123456789abcdef"
    run = run_bench(bench_saying("hello"), "--live", env={"SHOP_API_KEY": key})
    assert "agent  [redacted]" in run.output
    assert key not in run.output
