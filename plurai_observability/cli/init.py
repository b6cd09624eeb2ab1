"""`plurai init`."""

from pathlib import Path
from typing import Annotated

import typer

from plurai_observability.authoring.starting import benches
from plurai_observability.cli.output import show
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import argument, command
from plurai_observability.runner.options import DEFAULT_BENCH
from plurai_observability.util.errors import UsageError


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The bench folder to write.")
    ] = DEFAULT_BENCH,
    framework: Annotated[
        benches.Framework | None,
        typer.Option(help="What the sample agent is built on.  [default: python]"),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="MODULE:AGENT",
            help="Your agent, or a function that builds it, in place of a sample.",
        ),
    ] = None,
    mcp: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL|COMMAND",
            help="An MCP server whose tools get mock skeletons. May be repeated.",
        ),
    ] = None,
) -> None:
    """Write a bench: a folder of mocks and scenarios. No file is ever overwritten."""
    if target is None and not mcp:
        draft = benches.sample(framework or "python")
    elif framework == "python":
        raise UsageError("--framework chooses a sample agent. Leave it out with --from or --mcp.")
    else:
        draft = benches.around(target, folder, mcp or ())
    benches.write(folder, draft)
    show(Line(f"Wrote {argument(folder / name)}") for name in draft.files)
    show(Line(f"Note: {note}", "yellow") for note in draft.notes)
    show([Line(f"Next: {command('plurai', 'check', argument(folder))}", "bold")])
