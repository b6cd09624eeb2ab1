"""`plurai run` and `plurai-run-simulation`."""

import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from plurai_observability.bridge.settings import Settings
from plurai_observability.cli.exits import Exit
from plurai_observability.cli.output import ProgressWatcher, show
from plurai_observability.records.trials import AGENT_FAILURES
from plurai_observability.reports.terminal import (
    Line,
    delivered_whole,
    delivery_lines,
    result_lines,
)
from plurai_observability.reports.text import one_line, printable
from plurai_observability.runner.children.pool import Isolation
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.players import SeveralRuns
from plurai_observability.runner.run import Run, RunOutcome
from plurai_observability.store.reader import RunStore


def _option(help: str, metavar: str | None = None, default: object = False) -> Any:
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
    out: Annotated[Path | None, _option("The run folder.", "DIR", "a new one under runs/")] = None,
    scenario_set_id: Annotated[str | None, _option("Play this set only.", "ID")] = None,
    scenario_id: Annotated[list[str] | None, _option("Play this one. Repeatable.", "ID")] = None,
    tag: Annotated[list[str] | None, _option("Play those tagged so. Repeatable.", "TAG")] = None,
    eval_set_id: Annotated[str | None, _option("Also apply evals/ID.yaml.", "ID")] = None,
    trials: Annotated[int | None, _option("Plays of each scenario.", "N", 1)] = None,
    concurrency: Annotated[
        int | None, _option("Scenarios at once; their trials run side by side.", "N", 4)
    ] = None,
    max_turns: Annotated[int | None, _option("End after this many user turns.", "N")] = None,
    turn_timeout: Annotated[float | None, _option("For each turn.", "SECONDS", 120)] = None,
    scenario_time_budget: Annotated[
        float | None, _option("For all of a trial's turns.", "SECONDS")
    ] = None,
    agent: Annotated[str | None, _option("Play this Agent of a Benchmark only.", "NAME")] = None,
    agent_version: Annotated[str | None, _option("To filter and compare by.", "LABEL")] = None,
    isolation: Annotated[
        Isolation | None, _option("A process for each trial, or for many.", None, "fresh")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Play the unfinished trials of the run in --out.")
    ] = False,
    delivery_timeout: Annotated[
        float, _option("How long to wait for the platform at the end.", "SECONDS", 60)
    ] = 60.0,
    require_delivery: Annotated[
        bool, Option("--require-delivery", help="Exit with 4 if anything stays undelivered.")
    ] = False,
) -> None:
    """Play a bench's scenarios against the agent, score them and record them."""
    options = RunOptions(
        path=path,
        out=out,
        scenario_set_id=scenario_set_id,
        scenario_id=scenario_id or [],
        tag=tag or [],
        eval_set_id=eval_set_id,
        trials=trials,
        concurrency=concurrency,
        max_turns=max_turns,
        turn_timeout=turn_timeout,
        scenario_time_budget=scenario_time_budget,
        agent=agent,
        agent_version=agent_version,
        isolation=isolation,
        resume=resume,
        delivery_timeout=delivery_timeout,
    )
    try:
        code = _play(options, require_delivery)
    except SeveralRuns as several:
        codes: list[Exit] = []
        for each in several.runs:
            if Exit.INTERRUPTED not in codes:
                show([Line(f"Agent {one_line(each.agent or '', 100)}", "bold")])
                codes.append(_play(each, require_delivery))
        code = min(codes, key=list(Exit).index)
    raise typer.Exit(code)


def _play(options: RunOptions, require_delivery: bool) -> Exit:
    outcome = Run(options, Settings(), ProgressWatcher()).execute()
    if outcome.stopped_by:
        print(f"Error: {printable(outcome.stopped_by)}", file=sys.stderr)
    with RunStore(outcome.summary.folder) as store:
        show(result_lines(store, outcome.summary))
    if outcome.delivery:
        show(delivery_lines(outcome.delivery, outcome.summary))
    return _exit_code(outcome, require_delivery)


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


def _exit_code(outcome: RunOutcome, require_delivery: bool) -> Exit:
    summary, delivery = outcome.summary, outcome.delivery
    if outcome.interrupted:
        return Exit.INTERRUPTED
    if any(summary.counts[status] for status in AGENT_FAILURES):
        return Exit.AGENT_FAILED
    if outcome.stopped_by or not summary.complete or summary.counts["passed"] < len(summary.trials):
        return Exit.UNSCORED
    if require_delivery and delivery and not delivered_whole(delivery):
        return Exit.UNDELIVERED
    return Exit.OK
