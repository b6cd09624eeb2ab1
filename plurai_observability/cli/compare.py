"""`plurai compare`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from plurai_observability.cli.exits import Exit
from plurai_observability.cli.output import show, warn
from plurai_observability.records.trials import SCORED, Status, TrialStart
from plurai_observability.reports.comparison import Comparison
from plurai_observability.reports.comparison_text import comparison_lines, comparison_markdown
from plurai_observability.reports.figures import RunFigures
from plurai_observability.reports.files import check_writable, write_report
from plurai_observability.reports.statistics import Tally
from plurai_observability.reports.terminal import Line, delivery_lines
from plurai_observability.reports.text import argument, counted, one_line
from plurai_observability.runner.progress import RunObserver
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError
from plurai_observability.util.wording import listed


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
    confirm: Annotated[
        bool, Option("--confirm", help="Play doubtful scenarios again until they are decided.")
    ] = False,
    bench: Annotated[
        Path | None, Option(metavar="PATH", help="What --confirm plays.  [default: NEW's bench]")
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="The run folder of --confirm.  [default: a new one under runs/]"
        ),
    ] = None,
    max_cost: Annotated[
        float | None,
        Option(metavar="USD", help="The most that --confirm spends.  [default: NEW's]"),
    ] = None,
) -> None:
    """Show what changed between two runs. Exits with 1 for a regression, or 3 if in doubt."""
    for flag, value in (("--bench", bench), ("--out", out), ("--max-cost", max_cost)):
        if value is not None and not confirm:
            raise UsageError(f"{flag} is for the trials that --confirm plays. Add --confirm.")
    if out and any(out.resolve().is_relative_to(run.resolve()) for run in (old, new)):
        raise UsageError(f"{out} is within a run that is compared. Name another folder with --out.")
    for file, flag in ((markdown, "--markdown"), (html, "--html")):
        if file:
            check_writable(file, flag)
    is_interrupted = False
    with RunStore(old) as old_store, RunStore(new) as new_store:
        runs = RunFigures(old_store), RunFigures(new_store)
        comparison = Comparison(*runs, strict=strict, fail_on_added=fail_on_added)
        # Once the comparison fails, more trials would cost money and change nothing.
        if confirm and comparison.gate.confirming and not comparison.gate.failure():
            is_interrupted = _confirm(comparison, old_store, new_store, bench, out, max_cost)
        show(comparison_lines(comparison))
        if markdown:
            write_report(markdown, [comparison_markdown(comparison)], "--markdown")
        if html:
            from plurai_observability.reports.page.rendering import comparison_page

            write_report(html, comparison_page(comparison, old_store, new_store), "--html")
    show(Line(f"Wrote {argument(file)}") for file in (markdown, html) if file)
    if is_interrupted:
        raise typer.Exit(Exit.INTERRUPTED)
    if comparison.gate.failure():
        raise typer.Exit(Exit.AGENT_FAILED)
    raise typer.Exit(Exit.UNSCORED if comparison.gate.doubts() else Exit.OK)


def _confirm(
    comparison: Comparison,
    old: RunStore,
    new: RunStore,
    bench: Path | None,
    out: Path | None,
    max_cost: float | None,
) -> bool:
    """Gives the comparison its confirming trials. Returns whether they were interrupted."""
    from plurai_observability.api.confirm import changed_parts, play_confirming_trials

    gate = comparison.gate

    def decide(statuses: Mapping[str, Sequence[Status]]) -> dict[str, int]:
        return gate.confirm({name: Tally.of(each) for name, each in statuses.items()})

    doubtful, most = list(gate.confirming), gate.most_confirming_trials()
    plan = f"{counted(len(doubtful), 'doubtful scenario')}, until a pass or up to {most:,} failures"
    show([Line(f"Confirming {plan}")])
    outcome = play_confirming_trials(
        old, new, doubtful, decide, _ConfirmObserver(), bench=bench, out=out, max_cost=max_cost
    )
    summary, notes = outcome.summary, comparison.confirming_notes
    if outcome.delivery:
        show(delivery_lines(outcome.delivery, summary))
    show([Line("")])
    trials = counted(len(summary.trials), "confirming trial")
    notes.append(f"{argument(summary.folder)} holds the {trials}.")
    if outcome.stopped_by:
        notes.append(f"Confirming stopped early. {outcome.stopped_by}")
    with RunStore(summary.folder) as played:
        if parts := changed_parts(new.info, played.info):
            notes.append(f"They met changes made since the new run: {listed(parts)}.")
        undecided = gate.named("doubtful")
        rows = (row for row in played.rows() if row.scenario_id in undecided)
        if row := next((row for row in rows if row.status not in SCORED), None):
            notes.append(f"One was not scored: {played.trial(row.id).result.reason}")
    return outcome.interrupted


class _ConfirmObserver(RunObserver):
    def note(self, text: str) -> None:
        warn(text)

    def trial_finished(self, start: TrialStart, status: Status) -> None:
        show([Line(f"{status} {one_line(start.scenario_id, 100)}, trial {start.trial}", "dim")])
