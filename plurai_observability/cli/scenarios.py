"""`plurai scenarios`."""

from pathlib import Path
from typing import Annotated

import typer

from plurai_observability.cli.output import show, warn
from plurai_observability.records.errors import UsageError
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import argument, command, counted, one_line

scenarios = typer.Typer(
    help="Make scenarios from traces, or have a model draft them.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Out = Annotated[
    Path,
    typer.Option(metavar="SET.yaml", help="The new set, such as plurai_sim/scenarios/new.yaml."),
]


@scenarios.command("from-traces")
def from_traces(
    out: Out,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="Exports from LangSmith, Langfuse, Braintrust, Phoenix or OpenTelemetry.",
        ),
    ] = None,
    trace_id: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="A trace on the enabled platform. Repeatable."),
    ] = None,
    turn: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The user turn to play, from 1 or back from -1. Default: the last."
        ),
    ] = None,
) -> None:
    """Make scenarios that resume recorded conversations at one user turn."""
    from plurai_observability.authoring.traces.importing import import_traces
    from plurai_observability.authoring.traces.set_file import NewSet
    from plurai_observability.bridge.settings import Settings

    trace_ids = [typed.strip() for typed in trace_id or ()]
    if not (files or trace_ids) or "" in trace_ids:
        raise UsageError("Name an exported file, or a trace with --trace-id ID.")
    if turn == 0:
        raise UsageError("--turn is 0. User turns count from 1, or back from -1.")
    new_set, settings = NewSet(out), Settings()
    for warning in settings.warnings():
        warn(warning)
    conversions = import_traces(files or [], trace_ids, new_set, turn, settings)
    for made in conversions:
        if scenario := made.scenario:
            answers = counted(len(scenario.get("mock_answers", ())), "mock answer")
            words = one_line(scenario["user"]["script"][0], 70)
            show([Line(f"{scenario['id']}: turn {made.turn} of {made.turns}, {answers}: {words}")])
        for note in made.notes:
            warn(f"{scenario['id'] if scenario else f'skipped {made.origin}'}: {note}.")
    written = sum(made.scenario is not None for made in conversions)
    _say_written(written, out, new_set.bench)


def _say_written(count: int, out: Path, bench: Path | None) -> None:
    if bench:
        how = f"run: {command('plurai', 'run', argument(bench), '--scenario-set-id', out.stem)}"
    else:
        how = "move it to a bench's scenarios folder."
    show([Line(f"Wrote {counted(count, 'scenario')} to {out}. Read the file, then {how}")])
