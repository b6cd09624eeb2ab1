"""A comparison for the terminal, and as Markdown for a pull request."""

import re
from collections.abc import Iterator
from itertools import accumulate

from plurai_observability.reports.comparison import Comparison, ScenarioChange
from plurai_observability.reports.figures import rate_of, rate_over_all
from plurai_observability.reports.gate import Change
from plurai_observability.reports.statistics import Tally
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import one_line, printable

# These limits also keep a pull request's comment under GitHub's limit of 65,536 characters.
_LISTED_PER_GROUP = 15
_CHARACTERS_PER_GROUP = 4500
_REASON_WIDTH = 200
_NOTE_WIDTH = 700

_STYLES: dict[Change, str] = {
    "regressed": "bold red",
    "doubtful": "bold yellow",
    "not played": "bold yellow",
    "no longer scored": "bold yellow",
    "suspect": "yellow",
    "fixed": "bold green",
}
_EXPLAINED: tuple[Change, ...] = (
    *("regressed", "doubtful", "not played", "no longer scored"),
    *("suspect", "newly scored", "added"),
)


def comparison_lines(comparison: Comparison) -> Iterator[Line]:
    for change, listed, more in _listed(comparison):
        for each in listed:
            tallies = " -> ".join(str(tally) for tally in (each.old, each.new) if tally)
            text = f"{change.upper()} {_whole_id(each)}: {tallies}"
            text += confirming_text(each) + ", scenario edited" * each.edited
            yield Line(text, _STYLES.get(change, ""))
            if change in _EXPLAINED and each.reason:
                yield Line(f"  {one_line(each.reason)}")
        if more:
            yield Line(f"{more:,} more {change}; --html lists them all.", "dim")
    if set(comparison.gate.changes.values()) != {"unchanged"}:
        yield Line("")
    yield Line(f"Scenarios: {comparison.counts()}")
    for name, run in (("Old", comparison.old), ("New", comparison.new)):
        yield Line(f"{name} ({run.label}): {_rates(run.total)}")
    yield Line(f"Paired difference: {comparison.difference_text()}")
    for measure in comparison.measures():
        relative = f" ({measure.change})" * bool(measure.change)
        yield Line(f"{measure.name}: {measure.old} -> {measure.new}{relative}")
    yield Line(comparison.coverage(), "dim")
    for caution in comparison.cautions():
        yield Line(caution, "yellow")
    yield from (Line(one_line(note, _NOTE_WIDTH)) for note in comparison.confirming_notes)
    colour = {"bad": "red", "warn": "yellow", "good": "green"}[comparison.tone()]
    yield Line(f"{comparison.verdict()}.", f"bold {colour}")
    yield from map(Line, comparison.remedies())


def comparison_markdown(comparison: Comparison) -> str:
    old, new = comparison.old, comparison.new
    mark = {"bad": "❌", "warn": "⚠️", "good": "✅"}[comparison.tone()]
    lines = [f"## {mark} {comparison.verdict()}", ""]
    for paragraph in (*comparison.remedies(), f"Scenarios: {comparison.counts()}."):
        lines += [paragraph, ""]
    rates = (_rates(run.total) for run in (old, new))
    lines += _table(
        ("", f"Old: {_code(old.label)}", f"New: {_code(new.label)}", "Change"),
        ("Pass rate", *rates, comparison.difference_text()),
        *comparison.measures(),
    )
    lines += [comparison.coverage(), ""]
    for caution in comparison.cautions():
        lines += [f"> {caution}", ""]
    for note in comparison.confirming_notes:
        lines += [_code(one_line(note, _NOTE_WIDTH)), ""]
    for change, listed, more in _listed(comparison):
        total = len(listed) + more
        lines += [f"### {change.capitalize()} ({total:,})", ""]
        columns = 4 if change in _EXPLAINED else 3
        rows = [_row(each)[:columns] for each in listed]
        sizes = accumulate(len("".join(row)) for row in rows)
        rows = rows[: sum(size <= _CHARACTERS_PER_GROUP for size in sizes)]
        lines += _table(("Scenario", "Old", "New", "Why")[:columns], *rows)
        lines += [f"And {total - len(rows):,} more.", ""] * (total > len(rows))
    return "\n".join(lines)


def confirming_text(each: ScenarioChange) -> str:
    return f", then {each.confirming} in confirming trials" if each.confirming else ""


def _rates(total: Tally) -> str:
    return f"{rate_of(total)}, {total}" + (f"; {rate_over_all(total)}" if total.unscored else "")


def _listed(comparison: Comparison) -> Iterator[tuple[Change, list[ScenarioChange], int]]:
    for change, members in comparison.groups().items():
        if change != "unchanged":
            listed = members[:_LISTED_PER_GROUP]
            yield change, listed, len(members) - len(listed)


def _whole_id(each: ScenarioChange) -> str:
    """Never cut, because ids often differ only at their ends."""
    return printable(" ".join(each.scenario_id.splitlines()))


def _row(each: ScenarioChange) -> tuple[str, ...]:
    name = _code(_whole_id(each)) + " (edited)" * each.edited
    reason = _code(one_line(each.reason, _REASON_WIDTH))
    return name, str(each.old or ""), str(each.new or "") + confirming_text(each), reason


def _table(head: tuple[str, ...], *rows: tuple[str, ...]) -> list[str]:
    return [f"| {' | '.join(cells)} |" for cells in (head, ("---",) * len(head), *rows)] + [""]


def _code(line: str) -> str:
    """A code span in a table cell. Escaping alone would still let GitHub link URLs and @names."""
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    # Parsers disagree on a backslash before an escaped pipe, so an invisible space parts them.
    cell = line.replace("\\|", "\\\u200b|").replace("|", "\\|")
    return f"{fence} {cell} {fence}" if line else ""
