"""What `plurai compare` prints, writes and exits with."""

import os
import subprocess
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.reports.runs import HOSTILE, HOSTILE_SHOWN, attempt, in_process, lettered, write_run
from tests.support.benches import PLURAI, plurai


def compare(old, new, *options):
    return in_process("compare", write_run("old", old), write_run("new", new), *options)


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
    assert (
        "New (new): 70.6%, 12 of 17 (1 unscored); 12 of 18 over all trials (66.7%)" in done.stdout
    )
    assert "the 5 scenarios that both runs scored, and leave out 1 added, 1 removed." in done.stdout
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
        ({"a": "F", "b": "P"}, [], 3, "To settle it, add --confirm"),
        ({"a": "F", "b": "P"}, ["--strict"], 1, "--strict allows no drop"),
        ({"a": "PUU", "b": "PUU"}, [], 3, "66.7% of the new run's trials have no score"),
        ({"a": "PPP"}, [], 0, "REMOVED b"),
        ({"a": "PPP", "c": "FFF"}, [], 0, "1 added scenario failed, which counts only with"),
        ({"a": "PPP", "c": "FFF"}, ["--fail-on-added"], 1, "1 added scenario failed."),
        ({"a": "PPP", "c": "UUU"}, ["--fail-on-added"], 3, "an added scenario was not scored"),
    ],
)
def test_the_exit_code_follows_the_gate(new, options, code, verdict):
    done = compare({"a": "PPP", "b": "PPP"}, new, *options)
    assert (done.returncode, done.stderr) == (code, "")
    assert verdict in done.stdout


def test_an_unscored_baseline_cannot_tell_in_any_format():
    done = compare({"a": "UUU"}, {"a": "FFF"}, "--markdown", "c.md", "--html", "c.html")
    assert done.returncode == 3
    for text in (done.stdout, *(Path(f).read_text(encoding="utf-8") for f in ("c.md", "c.html"))):
        assert "Cannot tell: the baseline is unscored" in text
        assert "To settle it, play the old agent again" in text
        assert "0 of 3 over all trials (0%)" in text


@pytest.mark.parametrize(
    ("old_options", "new_options", "code"),
    [
        ({}, {"scenario_id": ["a"]}, 3),
        ({}, {"tag": ["quick"]}, 3),
        ({}, {"scenario_set_id": "other"}, 3),
        ({"tag": ["smoke", "quick"]}, {"tag": ["quick"]}, 3),
        ({}, {}, 0),
        ({}, {"tag": ["smoke"]}, 0),
        ({}, {"scenario_set_id": "main"}, 0),
        ({"tag": ["smoke"]}, {"tag": ["smoke"]}, 0),
    ],
)
def test_a_scenario_left_out_is_lost_and_a_deleted_one_is_not(old_options, new_options, code):
    items = {"a": {"tags": ["smoke", "quick"]}, "b": {"tags": ["smoke"]}}
    write_run("old", {"a": "P", "b": "P"}, items=items, options=old_options)
    write_run("new", {"a": "P"}, items=items, options=new_options)
    done = in_process("compare", "old", "new")
    assert done.returncode == code
    assert ("NOT PLAYED b: 1 of 1" if code else "REMOVED b") in done.stdout
    assert ("the old run's selection" in done.stdout) == bool(code)


def test_many_small_drops_fail_together_and_fit_a_pull_request_comment():
    names = [f"{number} {'long ' * 100}" for number in range(300)]
    done = compare(dict.fromkeys(names, "PPP"), dict.fromkeys(names, "PPF"), "--markdown", "c.md")
    assert done.returncode == 1
    assert "The pass rate fell across the bench" in done.stdout
    markdown = Path("c.md").read_text(encoding="utf-8")
    assert names[0] in done.stdout
    assert names[0] in markdown
    assert f"And {300 - markdown.count('2 of 3')} more." in markdown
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
    assert "0 of 3, scenario edited" in in_process("compare", "old", "new").stdout


def test_text_stays_text_in_the_terminal_and_in_markdown():
    reason = "``` [link](http://localhost) \\| **bold**\n# heading"
    write_run("old", {HOSTILE: "PPP"}, version="<b>|")
    write_run("new", {HOSTILE: [attempt("agent_raised", reason=reason)] * 3})
    done = in_process("compare", "old", "new", "--markdown", "deep/c.md")
    assert HOSTILE_SHOWN in done.stdout
    assert "\x1b" not in done.stdout
    html = MarkdownIt().enable("table").render(Path("deep/c.md").read_text(encoding="utf-8"))
    page = ElementTree.fromstring(f"<div>{html}</div>")
    assert {node.tag for node in page.iter()} <= {
        *("div", "h2", "h3", "p", "code"),
        *("table", "thead", "tbody", "tr", "th", "td"),
    }
    name, _, _, why = ("".join(cell.itertext()) for cell in page.findall(".//tr")[-1])
    assert name == HOSTILE_SHOWN
    assert why.replace("\u200b", "") == reason.replace("\n", " ")
    assert "<code><b>|</code>" in unescape(html)


def test_a_read_only_run_is_reported_in_the_working_folder_and_compared():
    folder = write_run("archive/nightly", {"a": "PF"})
    for path in (*folder.rglob("*"), folder):
        path.chmod(0o555)
    # Permissions bind root only once it has given up the right to override them.
    bound = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] * (os.geteuid() == 0)

    def run(*arguments):
        return subprocess.run([*bound, PLURAI, *arguments], capture_output=True, encoding="utf-8")

    before = sorted(folder.rglob("*"))
    assert run("report", folder).stdout == "Report: nightly-report.html\n"
    assert "50.0%" in Path("nightly-report.html").read_text(encoding="utf-8")
    assert run("compare", folder, folder, "--html", "c.html").returncode == 0
    assert sorted(folder.rglob("*")) == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["compare", "old", "nowhere"], "holds no run.sqlite"),
        (["compare", "old", "other"], "no scenario in common"),
        (["compare", "old", "old", "--html", "other"], "--html"),
        (["compare", "old", "old", "--out", "more"], "Add --confirm"),
        (["compare", "old", "old", "--confirm", "--out", "old/more"], "within a run"),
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
