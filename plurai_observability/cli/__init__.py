"""The command line. A command parses, calls and prints; its module loads only when it is run."""

import gc
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Annotated

import typer

from plurai_observability.cli.exits import Exit
from plurai_observability.cli.streams import prepare_streams_and_signals
from plurai_observability.reports.text import printable
from plurai_observability.util.errors import UsageError
from plurai_observability.util.version import __version__

# Each is the function, or the group, of that name in the module of that name.
COMMANDS = (
    *("init", "check", "run", "explore", "report", "compare", "rescore", "scenarios"),
    *("mutate", "export", "sync", "doctor", "serve"),
)


def main() -> None:
    _collect_rarely()
    asked = [name for name in COMMANDS if [name] == sys.argv[1:2]]
    _execute(application(asked or COMMANDS))


def application(commands: Sequence[str]) -> typer.Typer:
    app = _app()
    app.callback()(_plurai)
    for name in commands:
        command = getattr(import_module(f"{__name__}.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def run_simulation() -> None:
    _collect_rarely()
    from plurai_observability.cli.run import run_with_module_path

    app = _app()
    app.command()(run_with_module_path())
    _execute(app)


def _collect_rarely() -> None:
    """Our data has few cycles, and the default of a pass per 700 objects is a tenth of a run."""
    gc.set_threshold(100_000)


def _app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


def _plurai(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Play simulated conversations against an agent, score them and record them."""


def _execute(app: Callable[[], None]) -> None:
    prepare_streams_and_signals()
    try:
        app()
    except UsageError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(Exit.REFUSED)
    finally:
        gc.freeze()  # Spares the exit its passes over every object.
