"""`plurai run` and `plurai-run-simulation`."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from plurai_observability.api.run import Run, RunOutcome
from plurai_observability.cli.exits import Exit
from plurai_observability.cli.output import LiveObserver, ProgressObserver, show
from plurai_observability.process.pool import Isolation
from plurai_observability.records.scenarios import CacheMode
from plurai_observability.records.trials import SCORED
from plurai_observability.reports.files import check_writable, write_report
from plurai_observability.reports.terminal import (
    Line,
    delivered_whole,
    delivery_lines,
    result_lines,
)
from plurai_observability.reports.text import one_line, printable
from plurai_observability.runner.options import NothingFailed, RunOptions
from plurai_observability.runner.player import SeveralRuns
from plurai_observability.settings.settings import Settings
from plurai_observability.store.reader import RunStore
from plurai_observability.store.summary import RunSummary
from plurai_observability.util.errors import UsageError


def option(help: str, metavar: str | None = None, default: object = False) -> Any:
    """A default is only shown here: "not given" must reach `--resume` as None."""
    shown = f"{help}  [default: {default}]" if default else help
    return Option(help=shown, metavar=metavar, show_default=False)


def run(
    path: Annotated[
        Path | None,
        Argument(
            help="A bench folder, or a file that defines a Benchmark.  [default: plurai_sim]",
            show_default=False,
        ),
    ] = None,
    out: Annotated[Path | None, option("The run folder.", "DIR", "a new one under runs/")] = None,
    scenario_set_id: Annotated[str | None, option("Play this set only.", "ID")] = None,
    scenario_id: Annotated[list[str] | None, option("Play this one. Repeatable.", "ID")] = None,
    tag: Annotated[list[str] | None, option("Play those tagged so. Repeatable.", "TAG")] = None,
    eval_set_id: Annotated[str | None, option("Also apply evals/ID.yaml.", "ID")] = None,
    trials: Annotated[int | None, option("Plays of each scenario.", "N", 1)] = None,
    concurrency: Annotated[
        int | None, option("Scenarios at once; their trials run side by side.", "N", 4)
    ] = None,
    max_turns: Annotated[
        int | None, option("End after this many user turns.", "N", "a script's length, or 5")
    ] = None,
    turn_timeout: Annotated[float | None, option("For each turn.", "SECONDS", 120)] = None,
    scenario_time_budget: Annotated[
        float | None, option("For all of a trial's turns.", "SECONDS")
    ] = None,
    agent: Annotated[str | None, option("Play this Agent of a Benchmark only.", "NAME")] = None,
    agent_version: Annotated[str | None, option("To filter and compare by.", "LABEL")] = None,
    isolation: Annotated[
        Isolation | None, option("A process for each trial, or for many.", None, "fresh")
    ] = None,
    max_cost: Annotated[
        float | None, option("Start no trial that the run cannot afford.", "USD")
    ] = None,
    cache: Annotated[
        CacheMode | None,
        option(
            "Record or replay model calls, the agent's too. auto records only what is new.",
            None,
            "off",
        ),
    ] = None,
    dask: Annotated[str | None, option("Play on this Dask cluster's workers.", "ADDRESS")] = None,
    resume: Annotated[
        bool, Option("--resume", help="Play what the run in --out has left, or lost to an outage.")
    ] = False,
    failed: Annotated[
        Path | None, option("Play only the scenarios that did not pass in this run.", "RUN")
    ] = None,
    junit: Annotated[Path | None, option("Also write the results as JUnit XML.", "FILE")] = None,
    min_pass_rate: Annotated[
        float | None, option("The share of scored trials that must pass.", "0..1", 1)
    ] = None,
    live: Annotated[bool, Option("--live", help="Print turns as they happen.")] = False,
    delivery_timeout: Annotated[
        float, option("How long to wait for the platform at the end.", "SECONDS", 60)
    ] = 60.0,
    require_delivery: Annotated[
        bool, Option("--require-delivery", help="Exit with 4 if anything stays undelivered.")
    ] = False,
) -> None:
    """Play a bench's scenarios, score them and record them."""
    options = RunOptions.from_arguments(locals())
    if min_pass_rate is not None and not 0 <= min_pass_rate <= 1:
        raise UsageError(
            f"--min-pass-rate is {min_pass_rate:g}. Give a share from 0 to 1, such as 0.9 for 90%."
        )
    if junit:
        check_writable(junit, "--junit")
    outcomes, is_several = [], False
    try:
        outcomes.append(_play(options, live, min_pass_rate))
    except NothingFailed as nothing:
        show([Line(str(nothing), "green")])
        raise typer.Exit(Exit.OK) from None
    except SeveralRuns as several:
        is_several = True
        for each in several.runs:
            if not any(outcome.interrupted for outcome in outcomes):
                show([Line(f"Agent {one_line(each.agent or '', 100)}", "bold")])
                outcomes.append(_play(each, live, min_pass_rate))
    if junit:
        from plurai_observability.reports.junit import junit_xml

        for outcome in outcomes:
            agent_part = f"-{outcome.summary.folder.name}" * is_several
            file = junit.with_name(f"{junit.stem}{agent_part}{junit.suffix}")
            write_report(file, [junit_xml(outcome.summary)], "--junit")
    codes = (exit_code(outcome, min_pass_rate, require_delivery) for outcome in outcomes)
    raise typer.Exit(min(codes, key=list(Exit).index))


def _play(options: RunOptions, live: bool, min_pass_rate: float | None) -> RunOutcome:
    outcome = Run(options, Settings(), LiveObserver() if live else ProgressObserver()).execute()
    show_outcome(outcome)
    if min_pass_rate is not None and (rate := _pass_rate(outcome.summary)) is not None:
        standing, style = ("is below", "bold red") if rate < min_pass_rate else ("meets", "green")
        show([Line(f"The pass rate {standing} --min-pass-rate {min_pass_rate:g}.", style)])
    return outcome


def show_outcome(outcome: RunOutcome) -> None:
    if outcome.stopped_by:
        print(f"Error: {printable(outcome.stopped_by)}", file=sys.stderr)
    with RunStore(outcome.summary.folder) as store:
        show(result_lines(store, outcome.summary))
    if outcome.delivery:
        show(delivery_lines(outcome.delivery, outcome.summary))


def run_with_module_path() -> Callable[..., None]:
    """`run`, with its argument turned into the flag `--agent-module-path`."""

    def command(**arguments: Any) -> None:
        run(**arguments)

    flag = Option("--agent-module-path", help="The bench's simulate.py.", show_default=False)
    path, *others = inspect.signature(run).parameters.values()
    parameters = [path.replace(annotation=Annotated[Path | None, flag]), *others]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = run.__doc__
    return command


def _pass_rate(summary: RunSummary) -> float | None:
    scored = sum(summary.counts[status] for status in SCORED)
    return summary.counts["passed"] / scored if scored else None


def exit_code(outcome: RunOutcome, min_pass_rate: float | None, require_delivery: bool) -> Exit:
    summary, delivery = outcome.summary, outcome.delivery
    if outcome.interrupted:
        return Exit.INTERRUPTED
    rate = _pass_rate(summary)
    if rate is not None and rate < (1 if min_pass_rate is None else min_pass_rate):
        return Exit.AGENT_FAILED
    unscored = any(trial.status not in SCORED for trial in summary.trials)
    if outcome.stopped_by or not summary.complete or unscored:
        return Exit.UNSCORED
    if require_delivery and delivery and not delivered_whole(delivery):
        return Exit.UNDELIVERED
    return Exit.OK
