"""Fills the templates. The overview is plain HTML; scripts draw the grid and the timelines."""

import base64
import hashlib
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from plurai_observability.records.metrics import pass_hat_k
from plurai_observability.records.trials import SCORED
from plurai_observability.reports import exploration, text
from plurai_observability.reports.comparison import Comparison
from plurai_observability.reports.figures import (
    RunFigures,
    ScenarioFigures,
    known_sum,
    rate_of,
    rate_over_all,
)
from plurai_observability.reports.page.trials import Chunks, TrialPacker
from plurai_observability.reports.statistics import Tally, pass_rate, percentile
from plurai_observability.reports.text import counted, resume_command, sync_command
from plurai_observability.reports.timeline import shown
from plurai_observability.search.explore.results import Exploration
from plurai_observability.store.reader import RunStore
from plurai_observability.util.json import to_json

_PACKAGE = "plurai_observability.reports.page"
_SCRIPTS = (
    "data.js",
    "search.js",
    "differences.js",
    "timeline.js",
    "pane.js",
    "grid.js",
    "navigation.js",
)
_STYLES = ("page.css", "timeline.css")
_CHARTED_K = 8


def report_page(store: RunStore) -> Iterator[str]:
    chunks = Chunks()
    packer = TrialPacker(store, chunks)
    run = RunFigures(store, packer.add)
    rows = [
        _row(scenario, _group(run.tallies[name]), [packer.cells(scenario)])
        for name, scenario in sorted(run.scenarios.items(), key=lambda pair: _rank(pair[1].tally))
    ]
    chances = pass_hat_k((tally.passed, tally.scored) for tally in run.tallies.values())
    seconds = [trial.seconds for trial in run.trials if trial.row.status in SCORED]
    return _render(
        "report.html",
        [run],
        rows,
        chunks,
        run=run,
        rate=pass_rate(run.tallies.values()),
        unscored={status: count for status, count in run.counts.items() if status not in SCORED},
        chances=_spread(list(chances.items())),
        latency=seconds and [percentile(seconds, share) for share in (0.5, 0.95)],
        tokens=known_sum(trial.tokens for trial in run.trials),
        cost=known_sum(trial.cost for trial in run.trials),
        support_cost=known_sum(trial.support_cost for trial in run.trials),
        delivery=packer.delivery,
        resume=resume_command(store),
        sync=sync_command(store.folder),
        **_explored(store),
    )


def _explored(store: RunStore) -> dict[str, Any]:
    if (found := Exploration.read(store.folder)) is None:
        return {"explored": None}
    return {
        "explored": found,
        "explored_totals": exploration.totals(found),
        "fault_grid": exploration.grid_of(found),
        "trial_link": exploration.trial_link,
    }


def comparison_page(comparison: Comparison, old: RunStore, new: RunStore) -> Iterator[str]:
    chunks = Chunks()
    runs = [comparison.old, comparison.new]
    packers = [TrialPacker(old, chunks), TrialPacker(new, chunks)]
    for run, store, packer in zip(runs, (old, new), packers, strict=True):
        for trial in run.trials:
            packer.add(trial, store.trial(trial.row.id), run.scenarios[trial.row.scenario_id].item)
    rows = []
    for change, members in comparison.groups().items():
        for each in members:
            before, after = (run.scenarios.get(each.scenario_id) for run in runs)
            cells = [packers[0].cells(before), packers[1].cells(after)]
            scenario = after or comparison.old.scenarios[each.scenario_id]
            note = f"Confirming trials: {each.confirming} passed." if each.confirming else ""
            note = note or each.reason * (change == "not played")
            rows.append(_row(scenario, change, cells) | {"edited": each.edited, "note": note})
    return _render("comparison.html", runs, rows, chunks, comparison=comparison)


def _row(scenario: ScenarioFigures, group: str, sides: list[Any]) -> dict[str, Any]:
    item = scenario.item
    return {
        "id": shown(item.scenario_id),
        "set": shown(item.set_id),
        "tags": list(map(shown, item.tags)),
        "group": group,
        "sides": sides,
    }


def _group(tally: Tally) -> str:
    if tally.passed < tally.scored:
        return "flaky" if tally.passed else "failing"
    return "unscored" if tally.unscored else "passing" if tally.scored else "not played"


def _rank(tally: Tally) -> tuple[int, float]:
    order = ("failing", "flaky", "unscored", "not played", "passing")
    return order.index(_group(tally)), tally.rate if tally.scored else 0


def _spread(points: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """As many evenly spaced points as the chart has room for, with the first and the last."""
    if len(points) <= _CHARTED_K:
        return points
    return [points[step * (len(points) - 1) // (_CHARTED_K - 1)] for step in range(_CHARTED_K)]


def _render(
    template: str, runs: list[RunFigures], rows: list[dict[str, Any]], chunks: Chunks, **values: Any
) -> Iterator[str]:
    environment = Environment(
        loader=PackageLoader(_PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    spellings = (text.percent, text.points, text.duration, text.dollars, text.integer)
    filters = (*spellings, counted, shown, rate_of, rate_over_all)
    environment.filters |= {each.__name__: each for each in filters}
    environment.filters["date"] = _date
    script = _joined(_SCRIPTS)
    index = to_json({"labels": [run.label for run in runs], "rows": rows})
    return environment.get_template(template).generate(
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=_joined(_STYLES),
        # Without "<", no text can end the element that holds it.
        index=index.replace("<", "\\u003c"),
        chunks=chunks.finish(),
        **values,
    )


def _joined(names: tuple[str, ...]) -> str:
    return "\n".join((files(_PACKAGE) / "assets" / name).read_text("utf-8") for name in names)


def _date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")
