"""Figures and commands, as every report words them."""

import json
import subprocess
import sys
import traceback
from dataclasses import replace

import pytest

from plurai_observability.cli.report import report
from plurai_observability.records.events import FaultEvent, ModelCall, ToolEvent
from plurai_observability.records.trials import FinishedTrial
from plurai_observability.reports.page.rendering import report_page
from plurai_observability.reports.plain import outcome_lines, trial_text
from plurai_observability.reports.terminal import closing_lines, result_lines
from plurai_observability.reports.text import command, own_place, without_libraries
from plurai_observability.reports.timeline import TimelineBuilder
from plurai_observability.store.reader import RunStore
from plurai_observability.store.summary import summarize
from plurai_observability.util.errors import UsageError
from tests.reports.runs import attempt, lettered, turn, write_run


def test_the_time_of_a_played_tool_is_not_shown_as_the_agents():
    builder = TimelineBuilder()
    builder.take(ToolEvent(turn=1, tool="refund", mode="model", started_at=11.0, ended_at=16.0))
    _, tool, agent = builder.take(turn(seconds=7.0)).entries
    assert (tool.measures, agent.measures) == ("5.0 s", "2.0 s")


@pytest.mark.parametrize("word", ["café\nau lait", "it's 日本\x1b[2J \\n $HOME", "\u202eé"])
def test_a_printed_command_gives_the_shell_the_same_words(word):
    line = command("printf", "%s", word)
    assert line.isprintable()
    assert subprocess.run(["bash", "-c", line], capture_output=True).stdout == word.encode()


def test_a_pass_rate_is_100_percent_only_if_all_passed():
    with RunStore(write_run("run", {"s": "PF"})) as store:
        summary = summarize(store)
        summary.counts["passed"] = 9999
        assert "passed (99.9%)" in next(closing_lines(store, summary)).text


def test_a_rescored_run_is_not_said_to_be_resumable():
    with RunStore(write_run("run", {"s": "P"}, trials=2)) as store:
        assert "--resume" in "".join(report_page(store))
        store.info = replace(store.info, options={"rescored_from": "earlier"})
        page = "".join(report_page(store))
    assert "1 trial to go" in page
    assert "--resume" not in page


def test_an_unknown_cost_names_the_extra_only_where_that_is_missing(monkeypatch):
    with RunStore(write_run("run", {"s": [lettered("P", cost=None)]})) as store:
        assert list(closing_lines(store, summarize(store)))[1].text.endswith("cost unknown")
        monkeypatch.setitem(sys.modules, "genai_prices", None)
        assert "'models' extra" in list(closing_lines(store, summarize(store)))[1].text


def test_the_users_frames_are_found_inside_an_exception_group():
    with pytest.raises(json.JSONDecodeError) as caught:
        json.loads("{")
    text = "".join(traceback.format_exception(ExceptionGroup("tasks", [caught.value])))
    assert own_place(text) == f"{__file__}, line {caught.tb.tb_lineno}"
    assert text.count('File "') > without_libraries(text).count('File "') == 2


def test_a_report_is_of_the_run_that_started_last_unless_one_is_named(capsys):
    with pytest.raises(UsageError, match="There is no run in runs/"):
        report()
    write_run("runs/after", {"s": "P"}, started_at=2e9)
    write_run("runs/before", {"s": "F"})
    (write_run("runs/damaged", {"s": "P"}) / "run.sqlite").write_text("not a database")
    report()
    printed = capsys.readouterr()
    assert printed.out == "Report: runs/after/report.html\n"
    assert "runs/damaged" in printed.err


def test_an_unscored_trial_leads_with_its_cause_and_keeps_its_remedy():
    reason = "The user broke its brief. " * 15 + "Try another model."
    events, result = attempt("not_valid", reason=reason, verdicts=lettered("F")[1].verdicts)
    assert next(outcome_lines(result)).text == f"NOT_VALID: {reason}"
    with RunStore(write_run("run", {"s": [(events, result)]})) as store:
        assert list(result_lines(store, summarize(store)))[1].text.endswith(reason)


def test_a_pass_rate_beside_unscored_trials_is_also_given_over_all_of_them():
    with RunStore(write_run("run", {"easy": "PP", "hard": "UU"})) as store:
        first, second, *rest = closing_lines(store, summarize(store))
    assert "2 of 2 scored trials passed (100.0%), 2 unscored" in first.text
    assert "2 of 4 over all trials (50.0%)" in second.text
    assert any("a provider failed: plurai run --out run --resume" in line.text for line in rest)


def test_plain_text_blames_a_broken_mock_alone_and_totals_the_reward():
    broken = FaultEvent(owner="harness", message="The mock of pay is broken", turn=1)
    events, result = attempt(
        "not_valid",
        ToolEvent(turn=1, tool="look", app="shop", reward=0.25, rewards={"r": 0.25}),
        ToolEvent(turn=1, tool="pay", app="shop", reward=None, rewards={"r": None}),
        turn(model_calls=[ModelCall(model="m", error="429", injected=True), ModelCall(model="ok")]),
        broken,
        FaultEvent(owner="agent", message="KeyError", turn=1),
        reason=broken.message,
    )
    text = trial_text(FinishedTrial(None, events, result))
    assert "total reward: 0.25, without 1 step whose reward failed" in text
    assert "Raised with the harness fault [not counted against the agent]: KeyError" in text
    assert "model  m [injected] [error]: 429" in text
    assert "Agent fault" not in text
    assert text.count("  model  ") == 1


@pytest.mark.parametrize(("owner", "tone"), [("agent", "bad"), ("provider", "warn")])
def test_a_failed_model_call_has_the_colour_of_whoever_caused_it(owner, tone):
    said = turn(model_calls=[ModelCall(error="refused", error_owner=owner)])
    assert [entry.tone for entry in TimelineBuilder().take(said).entries] == ["", tone, ""]
