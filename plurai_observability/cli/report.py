"""`plurai report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from plurai_observability.cli.newest_run import newest_run
from plurai_observability.cli.output import show
from plurai_observability.reports.files import check_writable, write_report
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import argument
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError


def report(
    run: Annotated[
        Path | None,
        Argument(help="A run folder.  [default: the newest in runs/]", show_default=False),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write here.  [default: RUN/report.html]")
    ] = None,
) -> None:
    """Write a run's results and conversations as one HTML file."""
    from plurai_observability.reports.page.rendering import report_page

    run = run or newest_run()
    with RunStore(run) as store:
        path = out or _default_path(run)
        write_report(path, report_page(store), "--out")
    show([Line(f"Report: {argument(path)}")])


def _default_path(run: Path) -> Path:
    """In the run folder, or in the working folder if the run's is read-only."""
    try:
        check_writable(run / "report.html", "--out")
    except UsageError:
        return Path(f"{run.resolve().name}-report.html")
    return run / "report.html"
