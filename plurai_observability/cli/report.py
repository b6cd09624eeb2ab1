"""`plurai report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from plurai_observability.cli.output import show
from plurai_observability.reports.files import write_report
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import argument
from plurai_observability.store.reader import RunStore


def report(
    run: Annotated[Path, Argument(help="A run folder.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write here.  [default: RUN/report.html]")
    ] = None,
) -> None:
    """Write a run's results and conversations as one HTML file."""
    from plurai_observability.reports.page.rendering import report_page

    path = out or run / "report.html"
    with RunStore(run) as store:
        write_report(path, report_page(store), "--out")
    show([Line(f"Report: {argument(path)}")])
