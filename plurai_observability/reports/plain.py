"""A trial as lines of text: for `--live`, JUnit and pytest."""

from collections.abc import Iterator

from plurai_observability.records.trials import AGENT_FAILURES, FinishedTrial, TrialResult
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import one_line
from plurai_observability.reports.timeline import (
    Entry,
    Section,
    labelled,
    shown,
    timeline,
    total_reward,
)

_MARGIN = " " * 9
_LONGEST_MESSAGE = 2000
_SPEAKERS = {"user": "cyan", "agent": ""}
_TONES = {"": "dim", "bad": "red", "warn": "yellow", "injected": "magenta"}
_VERDICTS = {True: ("pass", "green"), False: ("FAIL", "red"), None: ("?", "yellow")}


def trial_text(trial: FinishedTrial) -> str:
    """The outcome first, since that is what a reader of a failed test came for."""
    sections = (line for section in timeline(trial) for line in section_lines(section))
    outcome = list(outcome_lines(trial.result))
    if reward := total_reward(trial.events):
        outcome.append(Line(f"  total reward: {reward}"))
    return "\n".join(line.text for line in (*outcome, Line(""), *sections))


def section_lines(section: Section) -> Iterator[Line]:
    yield Line(section.title, "dim")
    for entry in section.entries:
        # A model call matters here only if it failed, or the scenario interfered with it.
        if entry.kind != "note" and (entry.kind != "model" or entry.tone):
            yield from _entry_lines(entry)


def outcome_lines(result: TrialResult) -> Iterator[Line]:
    status = result.status
    colour = "green" if status == "passed" else "red" if status in AGENT_FAILURES else "yellow"
    explained = result.verdicts and status in ("passed", "failed", "not_measured")
    reason = "" if explained or not result.reason else f": {one_line(result.reason, 1000)}"
    again = " (played again; this attempt does not count)" * result.superseded
    yield Line(f"{status.upper()}{reason}{again}", f"bold {colour}")
    for verdict in result.verdicts:
        mark, style = _VERDICTS[verdict.passed]
        comment = f": {verdict.comment}" * bool(verdict.comment)
        yield from _indented(mark, shown(verdict.name + comment), style)
    for label, text in episode_facts(result):
        yield Line(f"  {label.lower()}: {one_line(text)}", "dim")


def episode_facts(result: TrialResult) -> list[tuple[str, str]]:
    return labelled({"Stop reason": result.stop_reason, "Receipt": result.receipt})


def _entry_lines(entry: Entry) -> Iterator[Line]:
    badges = "".join(f" [{badge}]" for badge in entry.badges)
    badges += f" [by {one_line(entry.actor, 80)}]" * bool(entry.actor)
    style = _TONES[entry.tone]
    if entry.kind == "tool":
        yield from _indented("tool", f"{one_line(f'{entry.title} {entry.text}')}{badges}", style)
        if entry.result is not None:
            yield Line(f"{_MARGIN}-> {one_line(entry.result)}", style)
    elif entry.kind in ("fault", "model"):
        yield from _indented(entry.kind, f"{entry.title}{badges}: {entry.text}", style)
    else:
        text = entry.text or "(no text)"
        yield from _indented(entry.title.lower(), text + badges, _SPEAKERS[entry.kind])
    for label, text in entry.facts:
        yield Line(f"{_MARGIN}{label.lower()}: {one_line(text)}", "dim")
    for path, before, after in entry.changes:
        was = "" if before is None else f" (was {one_line(before, 80)})"
        yield Line(f"{_MARGIN}world: {one_line(path)} = {one_line(after)}{was}", "magenta")


def _indented(label: str, text: str, style: str) -> Iterator[Line]:
    """Indents every line, so that a message cannot imitate a heading or a verdict."""
    if len(text) > _LONGEST_MESSAGE:
        text = f"{text[:_LONGEST_MESSAGE]}…"
    first, *rest = text.split("\n")
    yield Line(f"  {label:<6} {first}", style)
    for line in rest:
        yield Line(f"{_MARGIN}{line}".rstrip(), style)
