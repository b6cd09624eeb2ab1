"""`plurai explore`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from plurai_observability.api.explore import Explored, explore_bench
from plurai_observability.cli.exits import Exit
from plurai_observability.cli.output import RoundsObserver, show
from plurai_observability.cli.run import option
from plurai_observability.reports.exploration import exploration_lines
from plurai_observability.reports.terminal import Line, delivery_lines, usage_lines
from plurai_observability.reports.text import printable, report_command, resume_command
from plurai_observability.runner.options import RunOptions
from plurai_observability.settings.settings import Settings
from plurai_observability.store.reader import RunStore


def explore(
    path: Annotated[
        Path | None, Argument(help="A bench folder.  [default: plurai_sim]", show_default=False)
    ] = None,
    depth: Annotated[int | None, option("The most faults in one trial.", "N", 1)] = None,
    out: Annotated[Path | None, option("The run folder.", "DIR", "a new one under runs/")] = None,
    accept: Annotated[
        list[str] | None, option("This tool's writes are never a finding. Repeatable.", "TOOL")
    ] = None,
    raises: Annotated[
        list[str] | None,
        option("The exception with which the real tools fail. Repeatable.", "[TOOL=]MODULE:CLASS"),
    ] = None,
    plant: Annotated[
        bool, Option("--plant", help="Also plant instructions in what the agent's tools return.")
    ] = False,
    scenario_set_id: Annotated[str | None, option("Explore this set only.", "ID")] = None,
    scenario_id: Annotated[list[str] | None, option("Explore this one. Repeatable.", "ID")] = None,
    tag: Annotated[list[str] | None, option("Explore those tagged so. Repeatable.", "TAG")] = None,
    eval_set_id: Annotated[str | None, option("Also apply evals/ID.yaml.", "ID")] = None,
    concurrency: Annotated[int | None, option("Trials at once.", "N", 4)] = None,
    max_turns: Annotated[
        int | None, option("End after this many user turns.", "N", "a script's length, or 5")
    ] = None,
    turn_timeout: Annotated[
        float | None, option("An agent that takes longer has hung.", "SECONDS", 120)
    ] = None,
    agent_version: Annotated[str | None, option("To filter and compare by.", "LABEL")] = None,
    max_cost: Annotated[
        float | None, option("Start no trial that the run cannot afford.", "USD")
    ] = None,
    dask: Annotated[str | None, option("Play on this Dask cluster's workers.", "ADDRESS")] = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue the search in --out, or take it deeper.")
    ] = False,
    delivery_timeout: Annotated[
        float, option("How long to wait for the platform at the end.", "SECONDS", 60)
    ] = 60.0,
) -> None:
    """Break each call that the agent makes, and report where it does not cope."""
    options = RunOptions.from_arguments(locals())
    explored = explore_bench(
        options,
        Settings(),
        RoundsObserver(),
        depth=depth,
        accept=accept or (),
        plant=plant,
        raises=raises or (),
    )
    outcome, folder = explored.outcome, explored.outcome.summary.folder
    if outcome.stopped_by:
        print(f"Error: {printable(outcome.stopped_by)}", file=sys.stderr)
    show(exploration_lines(explored.found, folder))
    show(usage_lines(outcome.summary))
    if not explored.found.complete:
        with RunStore(folder) as store:
            show([Line(f"The search is incomplete. Continue: {resume_command(store)}", "yellow")])
    show([Line(f"Read every trial: {report_command(folder)}")])
    if outcome.delivery:
        show(delivery_lines(outcome.delivery, outcome.summary))
    raise typer.Exit(_exit_code(explored))


def _exit_code(explored: Explored) -> Exit:
    found = explored.found
    if explored.outcome.interrupted:
        return Exit.INTERRUPTED
    if found.findings:
        return Exit.AGENT_FAILED
    # A variant that could not have shown a finding has not shown that there is none.
    outcomes = {each.outcome for each in found.variants}
    has_tested = "coped" in outcomes and "unscored" not in outcomes
    return Exit.OK if found.complete and has_tested else Exit.UNSCORED
