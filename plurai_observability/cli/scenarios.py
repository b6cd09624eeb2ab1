"""`plurai scenarios`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from plurai_observability.cli.exits import Exit
from plurai_observability.cli.output import show, warn
from plurai_observability.models.endpoint import endpoint_of
from plurai_observability.records.events import ModelCall
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import argument, command, counted, dollars, one_line
from plurai_observability.runner.options import DEFAULT_BENCH
from plurai_observability.util.errors import UsageError

if TYPE_CHECKING:
    from plurai_observability.settings.settings import Settings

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
    """Make scenarios from recorded conversations. Each resumes at one user turn."""
    from plurai_observability.authoring.set_file import NewSet
    from plurai_observability.authoring.traces.importing import import_traces

    trace_ids = [typed.strip() for typed in trace_id or ()]
    if not (files or trace_ids) or "" in trace_ids:
        raise UsageError("Name an exported file, or a trace with --trace-id ID.")
    if turn == 0:
        raise UsageError("--turn is 0. User turns count from 1, or back from -1.")
    new_set = NewSet(out)
    conversions = import_traces(files or [], trace_ids, new_set, turn, _settings())
    for made in conversions:
        if scenario := made.scenario:
            answers = counted(len(scenario.get("mock_answers", ())), "mock answer")
            words = one_line(scenario["user"]["script"][0], 70)
            show([Line(f"{scenario['id']}: turn {made.turn} of {made.turns}, {answers}: {words}")])
        for note in made.notes:
            warn(f"{scenario['id'] if scenario else f'skipped {made.origin}'}: {note}.")
    written = sum(made.scenario is not None for made in conversions)
    _say_written(written, out, new_set.bench)


@scenarios.command()
def generate(
    out: Out,
    path: Annotated[Path, typer.Argument(help="A bench folder.")] = DEFAULT_BENCH,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The rules that the agent must follow, as text."),
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", help="How many scenarios to draft.")] = 8,
) -> None:
    """Have SIMULATOR__MODEL draft scenarios. It reads the bench's tools, entities and policy."""
    import asyncio

    from plurai_observability.authoring.generation.drafting import Drafter
    from plurai_observability.authoring.generation.subject import read_subject
    from plurai_observability.authoring.set_file import NewSet
    from plurai_observability.models import Model

    if count < 1:
        raise UsageError(f"--count is {count}. Give 1 or more.")
    new_set, settings = NewSet(out), _settings()
    model = Model(endpoint_of(settings.simulator))
    subject = asyncio.run(read_subject(path, policy, settings, warn))
    model.prepare()
    new_set.reserve_ids(scenario["id"] for scenario in subject.scenarios)
    drafter = Drafter(subject=subject, model=model, out=new_set, on_draft=_show_draft, on_note=warn)
    try:
        asyncio.run(drafter.draft(count))
        code = Exit.OK if len(drafter.drafts) == count else Exit.UNSCORED
    except KeyboardInterrupt:
        code = Exit.INTERRUPTED
    show([Line(f"Drafted {len(drafter.drafts)} of {count} in {_spending(drafter.calls)}.")])
    if drafter.drafts:
        drafter.write()
        _say_written(len(drafter.drafts), out, new_set.bench)
    raise typer.Exit(code)


def _settings() -> "Settings":
    from plurai_observability.settings.settings import Settings

    settings = Settings()
    for warning in settings.warnings():
        warn(warning)
    return settings


def _show_draft(scenario: dict[str, Any]) -> None:
    show([Line(f"{one_line(scenario['id'], 80)}: {scenario['tags'][-1]}")])


def _spending(calls: Sequence[ModelCall]) -> str:
    tokens = sum((call.input_tokens or 0) + (call.output_tokens or 0) for call in calls)
    costs = [call.cost for call in calls if call.cost is not None]
    cost = f", {dollars(sum(costs))}" if costs else ""
    return f"{counted(len(calls), 'model call')} ({counted(tokens, 'token')}{cost})"


def _say_written(count: int, out: Path, bench: Path | None) -> None:
    if bench:
        how = f"run: {command('plurai', 'run', argument(bench), '--scenario-set-id', out.stem)}"
    else:
        how = "move it to a bench's scenarios folder."
    show([Line(f"Wrote {counted(count, 'scenario')} to {out}. Read the file, then {how}")])
