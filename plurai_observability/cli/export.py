"""`plurai export`."""

import itertools
import json
from pathlib import Path
from typing import Annotated

import typer

from plurai_observability.cli.output import show
from plurai_observability.reports.files import write_report
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import argument
from plurai_observability.reports.trajectories import trajectories
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError

TRAJECTORIES = "trajectories.jsonl"


def export(
    run: Annotated[Path, typer.Argument(help="The folder of a Benchmark's run.")],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help=f"Where to write.  [default: RUN/{TRAJECTORIES}]",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Write a run's episodes, with their rewards, as JSON Lines."""
    out = out or run / TRAJECTORIES
    with RunStore(run) as store:
        lines = (json.dumps(trajectory) + "\n" for trajectory in trajectories(store))
        if (first := next(lines, None)) is None:
            raise UsageError(f"{run} has no finished episode. Name the run of a Benchmark.")
        if out.suffix != ".jsonl":
            raise UsageError(f"--out is {out}. Give a name that ends in .jsonl.")
        write_report(out, itertools.chain([first], lines), "--out")
    show([Line(f"Wrote {argument(out)}")])
