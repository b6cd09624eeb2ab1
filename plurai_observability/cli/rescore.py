"""`plurai rescore`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from plurai_observability.api.rescore import Rescore
from plurai_observability.cli.output import ProgressObserver
from plurai_observability.cli.run import exit_code, show_outcome
from plurai_observability.records.scenarios import CacheMode
from plurai_observability.runner.options import RunOptions
from plurai_observability.settings.settings import Settings
from plurai_observability.store.reader import RunStore


def rescore(
    run: Annotated[Path, Argument(help="A run folder.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The new run's folder.  [default: under runs/]")
    ] = None,
    bench: Annotated[
        Path | None,
        Option(metavar="PATH", help="The bench or Benchmark, if it has moved since the run."),
    ] = None,
    eval_set_id: Annotated[
        str | None, Option(metavar="ID", help="Apply evals/ID.yaml in place of the run's eval set.")
    ] = None,
    cache: Annotated[
        CacheMode, Option(help="Record or replay the judge's answers. auto does both.")
    ] = "off",
) -> None:
    """Score a stored run with the present evals, as a new run."""
    options = RunOptions(path=bench, out=out, eval_set_id=eval_set_id, cache=cache)
    with RunStore(run) as old:
        outcome = Rescore(old, options, Settings(), ProgressObserver("Rescoring")).execute()
    show_outcome(outcome)
    raise typer.Exit(exit_code(outcome, None, require_delivery=False))
