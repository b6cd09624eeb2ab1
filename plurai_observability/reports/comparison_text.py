"""A comparison for the terminal, and as Markdown for a pull request."""

import re
from collections.abc import Iterator

from plurai_observability.reports.comparison import Comparison, ScenarioChange, rate_of
from plurai_observability.reports.gate import Change
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import one_line

# These also keep a comment under GitHub's limit of 65,536 characters.
_LISTED_PER_GROUP = 15
_ID_WIDTH = 80
_REASON_WIDTH = 200

_STYLES: dict[Change, str] = {
    "regressed": "bold red",
    "no longer scored": "bold yellow",
    "suspect": "yellow",
    "fixed": "bold green",
}
_EXPLAINED = ("regressed", "no longer scored", "suspect", "added")


def comparison_lines(comparison: Comparison) -> Iterator[Line]:
    for change, listed, more in _listed(comparison):
        for each in listed:
            tallies = " -> ".join(str(tally) for tally in (each.old, each.new) if tally)
            text = f"{change.upper()} {one_line(each.scenario_id, _ID_WIDTH)}: {tallies}"
            yield Line(text + ", scenario edited" * each.edited, _STYLES.get(change, ""))
            if change in _EXPLAINED and each.reason:
                yield Line(f"  {one_line(each.reason)}")
        if more:
            yield Line(f"{more:,} more {change}; --html lists them all.", "dim")
    if comparison.groups.keys() != {"unchanged"}:
        yield Line("")
    yield Line(f"Scenarios: {comparison.counts()}")
    for name, run in (("Old", comparison.old), ("New", comparison.new)):
        yield Line(f"{name} ({run.label}): {rate_of(run)}, {run.total}")
    yield Line(f"Paired difference: {comparison.difference()}")
    for measure in comparison.measures():
        relative = f" ({measure.change})" * bool(measure.change)
        yield Line(f"{measure.name}: {measure.old} -> {measure.new}{relative}")
    for caution in comparison.cautions():
        yield Line(caution, "yellow")
    colour = {"bad": "red", "warn": "yellow", "good": "green"}[comparison.tone()]
    yield Line(f"{comparison.verdict()}.", f"bold {colour}")


def comparison_markdown(comparison: Comparison) -> str:
    old, new = comparison.old, comparison.new
    mark = {"bad": "❌", "warn": "⚠️", "good": "✅"}[comparison.tone()]
    lines = [f"## {mark} {comparison.verdict()}", "", f"Scenarios: {comparison.counts()}.", ""]
    rates = (f"{rate_of(run)}, {run.total}" for run in (old, new))
    lines += _table(
        ("", f"Old: {_code(old.label)}", f"New: {_code(new.label)}", "Change"),
        ("Pass rate", *rates, comparison.difference()),
        *comparison.measures(),
    )
    for caution in comparison.cautions():
        lines += [f"> {caution}", ""]
    for change, listed, more in _listed(comparison):
        lines += [f"### {change.capitalize()} ({len(listed) + more:,})", ""]
        columns = 4 if change in _EXPLAINED else 3
        rows = [("Scenario", "Old", "New", "Why"), *map(_row, listed)]
        lines += _table(*(row[:columns] for row in rows))
        lines += [f"And {more:,} more.", ""] * bool(more)
    return "\n".join(lines)


def _listed(comparison: Comparison) -> Iterator[tuple[Change, list[ScenarioChange], int]]:
    for change, members in comparison.groups.items():
        if change != "unchanged":
            listed = members[:_LISTED_PER_GROUP]
            yield change, listed, len(members) - len(listed)


def _row(each: ScenarioChange) -> tuple[str, ...]:
    name = _code(one_line(each.scenario_id, _ID_WIDTH)) + " (edited)" * each.edited
    reason = _code(one_line(each.reason, _REASON_WIDTH))
    return name, str(each.old or ""), str(each.new or ""), reason


def _table(head: tuple[str, ...], *rows: tuple[str, ...]) -> list[str]:
    return [f"| {' | '.join(cells)} |" for cells in (head, ("---",) * len(head), *rows)] + [""]


def _code(line: str) -> str:
    """A code span in a table cell. Escaping alone would still let GitHub link URLs and @names."""
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    # Parsers disagree on a backslash before an escaped pipe, so the two are kept apart.
    cell = line.replace("\\|", "\\\u200b|").replace("|", "\\|")
    return f"{fence} {cell} {fence}" if line else ""
