"""What `plurai compare` prints, writes and exits with."""

from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.reports.runs import HOSTILE, HOSTILE_SHOWN, attempt, lettered, write_run
from tests.support.benches import plurai


def compare(old, new, *options):
    return plurai("compare", write_run("old", old), write_run("new", new), *options)


def test_every_kind_of_change_is_listed_worst_first():
    old = {"same": "PPP", "gone": "PPP", "fix": "FFF", "coin": "PFP", "dip": "PPP", "bad": "PPP"}
    new = {"same": "PPP", "new": "PPP", "fix": "PPP", "coin": "FPP", "dip": "PFU", "bad": "FFF"}
    done = compare(old, new)
    assert done.returncode == 1
    assert done.stdout.splitlines()[:8] == [
        "REGRESSED bad: 3 of 3 -> 0 of 3",
        "  paid: o1.paid: expected 40, got 80",
        "SUSPECT dip: 3 of 3 -> 1 of 2 (1 unscored)",
        "  paid: o1.paid: expected 40, got 80",
        "FIXED fix: 0 of 3 -> 3 of 3",
        "FLAKY coin: 2 of 3 -> 2 of 3",
        "ADDED new: 3 of 3",
        "REMOVED gone: 3 of 3",
    ]
    assert "Paired difference: -10.0 points (95% interval -" in done.stdout
    assert done.stdout.endswith("1 scenario regressed.\n")


@pytest.mark.parametrize(
    ("new", "options", "code", "verdict"),
    [
        ({"a": "PPF", "b": "PPP"}, [], 0, "No regression; 1 scenario dropped"),
        ({"a": "PPF", "b": "PPP"}, ["--strict"], 1, "--strict allows no drop"),
        ({"a": "PUU", "b": "PPP"}, ["--strict"], 0, "No regression."),
        ({"a": "UUU", "b": "PPP"}, ["--strict"], 3, "1 scenario no longer scored"),
        ({"a": "", "b": "PPP"}, [], 3, "The new run is incomplete: 3 trials to go"),
        ({"a": "UUU", "b": "FFF"}, [], 1, "1 scenario regressed"),
        ({"a": "F", "b": "P"}, [], 1, "luck looks like a change"),
    ],
)
def test_the_exit_code_follows_the_gate(new, options, code, verdict):
    done = compare({"a": "PPP", "b": "PPP"}, new, *options)
    assert (done.returncode, done.stderr) == (code, "")
    assert verdict in done.stdout


def test_many_small_drops_fail_together_and_fit_a_pull_request_comment():
    names = [f"{number} {'long ' * 100}" for number in range(300)]
    done = compare(dict.fromkeys(names, "PPP"), dict.fromkeys(names, "PPF"), "--markdown", "c.md")
    assert done.returncode == 1
    assert "The pass rate fell across the bench" in done.stdout
    markdown = Path("c.md").read_text(encoding="utf-8")
    assert "And 285 more." in markdown
    assert len(markdown) < 65_536


def test_cost_and_latency_cover_only_what_both_runs_scored():
    slower, stalled = lettered("P", seconds=3, cost=0.02), lettered("U", seconds=900)
    new = {"a": [slower, stalled], "added": [lettered("P", seconds=500, cost=9)] * 2}
    output = compare({"a": "PP"}, new).stdout
    assert "Latency per trial: 2.0 s -> 3.0 s (+50%)" in output
    assert "Cost per trial: $0.0100 -> $0.0200 (+100%)" in output


def test_an_edited_scenario_is_pointed_out():
    write_run("old", {"a": "PPP"})
    write_run("new", {"a": "FFF"}, items={"a": {"input": {"user": {"script": ["Other"]}}}})
    assert "0 of 3, scenario edited" in plurai("compare", "old", "new").stdout


def test_text_stays_text_in_the_terminal_and_in_markdown():
    reason = "``` [link](http://localhost) \\| **bold**\n# heading"
    write_run("old", {HOSTILE: "PPP"}, version="<b>|")
    write_run("new", {HOSTILE: [attempt("agent_raised", reason=reason)] * 3})
    done = plurai("compare", "old", "new", "--markdown", "deep/c.md")
    assert HOSTILE_SHOWN[:70] in done.stdout
    assert "\x1b" not in done.stdout
    html = MarkdownIt().enable("table").render(Path("deep/c.md").read_text(encoding="utf-8"))
    page = ElementTree.fromstring(f"<div>{html}</div>")
    assert {node.tag for node in page.iter()} <= {
        *("div", "h2", "h3", "p", "code"),
        *("table", "thead", "tbody", "tr", "th", "td"),
    }
    name, _, _, why = ("".join(cell.itertext()) for cell in page.findall(".//tr")[-1])
    assert name.startswith(HOSTILE_SHOWN[:79])
    assert why.replace("\u200b", "") == reason.replace("\n", " ")
    assert "<code><b>|</code>" in unescape(html)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["compare", "old", "nowhere"], "holds no run.sqlite"),
        (["compare", "old", "other"], "no scenario in common"),
        (["compare", "old", "old", "--html", "other"], "--html"),
        (["report", "old", "--out", "old/run.sqlite"], "where a run is stored"),
    ],
)
def test_bad_arguments_exit_with_two(arguments, words):
    write_run("old", {"a": "P"})
    write_run("other", {"b": "P"})
    done = plurai(*arguments)
    assert done.returncode == 2
    assert words in done.stderr
    assert "Traceback" not in done.stderr
