"""`plurai check`."""

import asyncio
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from plurai_observability.api.players import defines_benchmark
from plurai_observability.authoring.checking.checkup import Checkup
from plurai_observability.authoring.checking.findings import Finding
from plurai_observability.cli.exits import Exit
from plurai_observability.cli.output import show
from plurai_observability.records.trials import AGENT_FAILURES, DatasetItem, FinishedTrial
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import counted, one_line
from plurai_observability.runner.options import DEFAULT_BENCH, RunOptions
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.backend.protocol import BackendError
from plurai_observability.simulation.setup import find_harness
from plurai_observability.util.errors import UsageError

_STYLES = {"error": "red", "warning": "yellow", "note": "dim"}


def check(
    path: Annotated[Path, typer.Argument(help="The bench folder.")] = DEFAULT_BENCH,
    scenario_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The one to play.  [default: the first scripted one]"),
    ] = None,
    turn_timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For each turn.")] = 120,
) -> None:
    """Look for mistakes in a bench, then play one scenario. Nothing is saved or sent."""
    options = RunOptions(
        scenario_id=[] if scenario_id is None else [scenario_id], turn_timeout=turn_timeout
    )
    settings = Settings()
    if asyncio.run(defines_benchmark(path, settings)):
        raise UsageError(
            f"{path} defines a Benchmark, and check is for benches. 'plurai run' checks a "
            "Benchmark before it plays; add --scenario-id to play one Task."
        )
    limits = options.limits()
    limits.redrive = False
    levels = Counter[str]()

    def show_finding(finding: Finding) -> None:
        levels[finding.level] += 1
        show([Line(f"{finding.level.capitalize()}: {finding.text}", _STYLES[finding.level])])

    checkup = Checkup(
        harness=find_harness(path),
        settings=settings,
        selection=options.selection(),
        limits=limits,
        on_finding=show_finding,
        on_playing=_show_playing,
    )
    try:
        trial = asyncio.run(checkup.execute())
    except BackendError as error:
        raise UsageError(str(error)) from error
    show([_conclusion(trial, levels)])
    raise typer.Exit(_exit_code(trial))


def _show_playing(item: DatasetItem) -> None:
    show([Line(f"Playing {one_line(item.scenario_id, 100)}")])


def _conclusion(trial: FinishedTrial | None, levels: Counter[str]) -> Line:
    smoke = trial.result.status if trial else "not played"
    found = [counted(levels[level], level) for level in ("error", "warning") if levels[level]]
    text = f"Smoke run: {smoke}. {', '.join(found) or 'No problems found'}."
    return Line(text, "bold" if found else "bold green")


def _exit_code(trial: FinishedTrial | None) -> Exit:
    if trial is None:
        return Exit.REFUSED
    if trial.result.status in AGENT_FAILURES:
        return Exit.AGENT_FAILED
    return Exit.OK if trial.result.status == "passed" else Exit.UNSCORED
