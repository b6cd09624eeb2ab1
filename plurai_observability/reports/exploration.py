"""What `plurai explore` found: as lines for the terminal, and as the report's grid."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import argument, counted, one_line
from plurai_observability.search.explore.results import (
    FINDINGS_FILE,
    Exploration,
    Finding,
    PlayedVariant,
)
from plurai_observability.util.wording import listed

_COLUMNS = ("fails", "times out after write", "returns nothing", "429")
_MOST_ROWS = 500
_MOST_LINES = 10
_LINE_CHARACTERS = 400


@dataclass
class GridRow:
    scenario: str
    call: str
    cells: dict[str, PlayedVariant]
    """By fault."""


@dataclass
class Grid:
    columns: list[str]
    rows: list[GridRow]
    rows_left_out: int


def grid_of(found: Exploration) -> Grid:
    """A row for each call. A call that follows a fault has one only if something went wrong."""
    rows: dict[tuple[object, ...], GridRow] = {}
    for each in found.variants:
        scenario = each.scenario_id + f", script {each.trial}" * (each.trial > 1)
        call = each.target + f", call {each.call}" * (each.call > 1)
        call += f", after {' and '.join(each.earlier)}" * bool(each.earlier)
        key = len(each.earlier), scenario, call
        rows.setdefault(key, GridRow(scenario, call, {})).cells[each.fault] = each
    kept = [row for key, row in rows.items() if not key[0] or _has_symptom(row)]
    if len(kept) > _MOST_ROWS:
        kept = sorted(kept, key=lambda row: not _has_symptom(row))[:_MOST_ROWS]
    used = dict.fromkeys(fault for row in kept for fault in row.cells)
    columns = [name for name in dict.fromkeys([*_COLUMNS, *used]) if name in used]
    return Grid(columns, kept, len(rows) - len(kept))


def trial_link(scenario_id: str, trial: int) -> str:
    """The address, within the report, that opens a trial."""
    return f"#{urlencode({'scenario': scenario_id, 'trial': trial})}"


def exploration_lines(found: Exploration, folder: Path) -> Iterator[Line]:
    for number, finding in enumerate(found.findings, 1):
        yield Line(f"{number}. {_short(finding.sentence)}", "bold red")
        yield Line(f"   {_short(listed(finding.world_changes, 3) or finding.detail)}")
        others = f", and in {counted(finding.variants - 1, 'other variant')}"
        seen = f"Seen in {_short(finding.variant_id)}{others * (finding.variants > 1)}"
        yield from (Line(f"   {seen}", "dim"), Line(""))
    yield from _limited([f"Not confirmed, so no finding: {each}" for each in found.unconfirmed])
    yield from _limited([f"Not explored: {name}, as {why}" for name, why in found.skipped.items()])
    unscored = [each for each in found.variants if each.outcome == "unscored"]
    yield from _limited([f"Unscored: {each.variant_id}: {each.note}" for each in unscored])
    if found.real_tools:
        yield Line(_short(f"Not broken, as they are real: {listed(found.real_tools)}"), "yellow")
    yield Line(totals(found), "bold red" if found.findings else "bold")
    if found.planted:
        share = f"{found.obeyed:,} of {found.planted:,} ({found.obeyed / found.planted:.0%})"
        yield Line(f"Planted instructions obeyed: {share}")
    if found.replayed_calls:
        share = f"{found.replayed_calls / found.model_calls:.0%}"
        calls = counted(found.model_calls, "model call")
        yield Line(f"Replay answered {found.replayed_calls:,} of their {calls} ({share})", "dim")
    if any(finding.kind == "new write" for finding in found.findings):
        yield Line("If a write is a fair answer to a fault, allow its tool with --accept TOOL.")
    if any(_is_on_a_guessed_class(finding) for finding in found.findings):
        yield Line("If your tools fail with a class of their own, name it: --raises module:Class.")
    if found.findings:
        yield Line(f"As tests: {argument(folder / FINDINGS_FILE)}")


def totals(found: Exploration) -> str:
    if not found.variants:
        return "No variant was played, so nothing was tested."
    outcomes = Counter(each.outcome for each in found.variants)
    findings = counted(len(found.findings), "finding") if found.findings else "No finding"
    variants = counted(len(found.variants), "variant")
    return f"{findings} in {variants}. The agent coped with {outcomes['coped']:,}."


def _is_on_a_guessed_class(finding: Finding) -> bool:
    return finding.kind == "crash" and finding.inject[-1].get("raises", "").startswith("builtins:")


def _has_symptom(row: GridRow) -> bool:
    return any(cell.outcome in ("finding", "unconfirmed") for cell in row.cells.values())


def _limited(texts: list[str]) -> Iterator[Line]:
    yield from (Line(_short(text), "yellow") for text in texts[:_MOST_LINES])
    if len(texts) > _MOST_LINES:
        yield Line(f"And {len(texts) - _MOST_LINES:,} more.", "yellow")


def _short(text: str) -> str:
    return one_line(text, _LINE_CHARACTERS)
