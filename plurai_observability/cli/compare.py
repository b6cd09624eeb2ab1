"""`plurai compare`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from plurai_observability.cli.exits import Exit
from plurai_observability.cli.output import show
from plurai_observability.reports.comparison import Comparison
from plurai_observability.reports.comparison_text import comparison_lines, comparison_markdown
from plurai_observability.reports.figures import RunFigures
from plurai_observability.reports.files import write_report
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import argument
from plurai_observability.store.reader import RunStore


def compare(
    old: Annotated[Path, Argument(help="The run folder to compare with, such as main's.")],
    new: Annotated[Path, Argument(help="The run folder to judge.")],
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Also write it for a pull request.")
    ] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the conversations side by side.")
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="Fail on any drop, even one that luck could explain.")
    ] = False,
    fail_on_added: Annotated[
        bool, Option("--fail-on-added", help="Fail if a scenario that only NEW has fails a trial.")
    ] = False,
) -> None:
    """Show what changed between two runs. Exits with 1 for a regression, or 3 if in doubt."""
    with RunStore(old) as old_store, RunStore(new) as new_store:
        runs = RunFigures(old_store), RunFigures(new_store)
        comparison = Comparison(*runs, strict=strict, fail_on_added=fail_on_added)
        show(comparison_lines(comparison))
        if markdown:
            write_report(markdown, [comparison_markdown(comparison)], "--markdown")
        if html:
            from plurai_observability.reports.page.rendering import comparison_page

            write_report(html, comparison_page(comparison, old_store, new_store), "--html")
    show(Line(f"Wrote {argument(file)}") for file in (markdown, html) if file)
    if comparison.gate.failure():
        raise typer.Exit(Exit.AGENT_FAILED)
    raise typer.Exit(Exit.UNSCORED if comparison.gate.doubts() else Exit.OK)
