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
    from plurai_observability.authoring.set_file import NewSet
    from plurai_observability.settings.settings import Settings

scenarios = typer.Typer(
    help="Make scenarios from traces or a dataset, or have a model draft them.",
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
            help="Exports from LangSmith, Langfuse, Braintrust, Phoenix, MLflow or OpenTelemetry.",
        ),
    ] = None,
    trace_id: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="A trace on the enabled platform. Repeatable."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Find the platform's traces since 24h, 7d or a date."),
    ] = None,
    tag: Annotated[
        list[str] | None,
        typer.Option(metavar="T", help="Find the platform's traces with this tag. Repeatable."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", help="Find at most the newest N traces. Default: 20."),
    ] = None,
    turn: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The user turn to play, from 1 or back from -1. Default: the last that a review "
            "objects to, or else the last.",
        ),
    ] = None,
) -> None:
    """Make scenarios from recorded conversations. Each resumes at one user turn."""
    from plurai_observability.authoring.set_file import NewSet
    from plurai_observability.authoring.traces.importing import (
        DEFAULT_LIMIT,
        Search,
        import_traces,
        read_since,
    )

    trace_ids = [typed.strip() for typed in trace_id or ()]
    tags = [typed.strip() for typed in tag or ()]
    search = None
    if since is not None or tags or limit is not None:
        if files:
            raise UsageError("--since, --tag and --limit search the platform. Leave out the files.")
        if "" in tags or (limit is not None and limit < 1):
            raise UsageError("--tag needs a name, and --limit a number from 1.")
        search = Search(None if since is None else read_since(since), tags, limit or DEFAULT_LIMIT)
    if not (files or trace_ids or search) or "" in trace_ids:
        raise UsageError(
            "Name an exported file, or a trace with --trace-id ID, or find some with --since 24h."
        )
    if turn == 0:
        raise UsageError("--turn is 0. User turns count from 1, or back from -1.")
    new_set = NewSet(out)
    conversions = import_traces(files or [], trace_ids, new_set, turn, _settings(), search)
    for made in conversions:
        if scenario := made.scenario:
            answers = counted(len(scenario.get("mock_answers", ())), "mock answer")
            words = one_line(scenario["user"]["script"][0], 70)
            show([Line(f"{scenario['id']}: turn {made.turn} of {made.turns}, {answers}: {words}")])
        for note in made.notes:
            warn(f"{scenario['id'] if scenario else f'skipped {made.origin}'}: {note}.")
    written = sum(made.scenario is not None for made in conversions)
    _say_written(written, new_set)


@scenarios.command()
def pull(
    dataset: Annotated[
        str, typer.Option(metavar="NAME", help="A dataset on the enabled platform.")
    ],
    out: Out,
) -> None:
    """Make scenarios from a dataset's rows. Those that the bench already has are left out."""
    from plurai_observability.authoring.datasets.pulling import pull_dataset
    from plurai_observability.authoring.set_file import NewSet

    if not dataset.strip():
        raise UsageError("--dataset is empty. Give the name that the platform shows.")
    new_set = NewSet(out)
    rows = pull_dataset(dataset.strip(), new_set, _settings())
    for row in rows:
        if row.scenario:
            evals = counted(len(row.scenario.get("evals", ())), "eval")
            show([Line(f"{one_line(row.scenario['id'], 80)}: {evals}")])
        for note in row.notes:
            warn(f"{row.scenario['id'] if row.scenario else f'skipped row {row.row_id}'}: {note}.")
    if held := sum(row.is_in_bench for row in rows):
        show([Line(f"Left out {counted(held, 'row')} that the bench already has.")])
    if written := sum(row.scenario is not None for row in rows):
        _say_written(written, new_set)
    else:
        show([Line("Nothing is new, so no file was written.")])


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
        _say_written(len(drafter.drafts), new_set)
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


def _say_written(count: int, new_set: "NewSet") -> None:
    out, bench = new_set.path, new_set.bench
    if bench:
        how = f"run: {command('plurai', 'run', argument(bench), '--scenario-set-id', new_set.id)}"
    else:
        how = "move it to a bench's scenarios folder."
    show([Line(f"Wrote {counted(count, 'scenario')} to {out}. Read the file, then {how}")])
