"""`plurai mutate`."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from plurai_observability.api.mutate import mutate_run
from plurai_observability.cli.exits import Exit
from plurai_observability.cli.newest_run import newest_run
from plurai_observability.cli.output import show, warn
from plurai_observability.reports.files import check_writable, write_report
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import counted, one_line
from plurai_observability.search.mutate.results import Entry, Results
from plurai_observability.settings.settings import Settings

_PROGRESS_LINES = 10


def mutate(
    run: Annotated[
        Path | None,
        Argument(help="A run folder.  [default: the newest in runs/]", show_default=False),
    ] = None,
    json_file: Annotated[
        Path | None, Option("--json", metavar="FILE", help="Write every mutant to this file.")
    ] = None,
    bench: Annotated[
        Path | None, Option(metavar="PATH", help="The bench, if it has moved since the run.")
    ] = None,
    eval_set_id: Annotated[
        str | None, Option(metavar="ID", help="Apply evals/ID.yaml in place of the run's eval set.")
    ] = None,
) -> None:
    """Test the evals: list the broken agents that they would pass."""
    if json_file:
        check_writable(json_file, "--json")
    run = run or newest_run()
    results = asyncio.run(mutate_run(run, Settings(), warn, bench, eval_set_id, _show_progress))
    if json_file:
        write_report(json_file, [json.dumps(asdict(results), indent=2), "\n"], "--json")
    show(_lines(results))
    if results.survivors:
        raise typer.Exit(Exit.AGENT_FAILED)
    raise typer.Exit(Exit.UNSCORED if results.undecided or results.skipped else Exit.OK)


def _show_progress(done: int, planned: int) -> None:
    if not done:
        print(f"Mutating {counted(planned, 'scenario')}", flush=True)
    elif done * _PROGRESS_LINES % planned < _PROGRESS_LINES:
        print(f"[{done}/{planned}]" + "\n" * (done == planned), flush=True)


def _lines(results: Results) -> Iterator[Line]:
    for entry in results.survivors:
        yield Line(f"{_place(entry)}: the evals pass an agent that {entry.description}", "red")
        # JSON on one line is also YAML, and no text in it can be read as another type.
        text = json.dumps(entry.eval, ensure_ascii=False)
        untried = "" if entry.eval_checked else "  # not tried"
        yield Line(f"  - {text if text.isprintable() else json.dumps(entry.eval)}{untried}")
    for entry in results.undecided:
        what = f"an agent that {entry.description}"
        yield Line(f"{_place(entry)}: undecided for {what}. {one_line(entry.reason)}", "yellow")
    for entry in results.skipped:
        yield Line(f"{_place(entry)}: not mutated. {one_line(entry.reason)}", "yellow")
    killed, survived, undecided = map(len, (results.killed, results.survivors, results.undecided))
    yield Line(
        f"{counted(killed + survived + undecided, 'mutant')}: {killed:,} killed, "
        f"{survived:,} survived, {undecided:,} undecided. "
        f"Discarded for leaving the same world: {results.discarded:,}.",
        "bold",
    )


def _place(entry: Entry) -> str:
    return one_line(entry.scenario_id, 100) + (f", trial {entry.trial}" if entry.trial else "")
