"""A run's results on one screen: failures first, then the totals and the delivery."""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from plurai_observability.records.events import FaultEvent
from plurai_observability.records.trials import AGENT_FAILURES, OUT_OF_TURNS, SCORED, FinishedTrial
from plurai_observability.reports.figures import rate_over_all
from plurai_observability.reports.statistics import Tally
from plurai_observability.reports.text import (
    argument,
    command,
    counted,
    dollars,
    one_line,
    own_place,
    percent,
    report_command,
    rerun_command,
    resume_command,
    sync_command,
)
from plurai_observability.store.reader import RunStore, TrialRow
from plurai_observability.store.summary import SUMMARY, RunSummary
from plurai_observability.store.usage import RoleUsage

if TYPE_CHECKING:
    from plurai_observability.bridge.delivery.run import DeliveryReport

_SHOWN_SCENARIOS = 4
_SHOWN_REASONS = 2
_SHOWN_PASS_HAT_K = 8


class Line(NamedTuple):
    text: str
    style: str = ""
    """A `rich` style, which applies on a terminal only."""


def result_lines(store: RunStore, summary: RunSummary) -> Iterator[Line]:
    yield from _failures(store, summary)
    yield from closing_lines(store, summary)


def closing_lines(store: RunStore, summary: RunSummary) -> Iterator[Line]:
    yield from _totals(summary)
    yield from usage_lines(summary)
    if not summary.complete:
        left = counted(store.planned_trials() - len(summary.trials), "trial")
        rest = f"{left} to go" if store.info.planned else "it stopped early"
        yield Line(f"Incomplete: {rest}. {resume_command(store)}".strip(), "yellow")
    elif (failed := summary.counts["provider_failed"]) and (resume := resume_command(store)):
        yield Line(f"Play again the {counted(failed, 'trial')} that a provider failed: {resume}")
    yield Line(f"Run folder: {argument(summary.folder)}")
    if summary.counts["passed"] < len(summary.trials):
        yield Line(f"Read every trial: {report_command(summary.folder)}")


def usage_lines(summary: RunSummary) -> Iterator[Line]:
    return (_usage(role, used) for role, used in summary.usage.items())


def _usage(role: str, used: RoleUsage) -> Line:
    cost = "cost unknown" if used.cost is None else dollars(used.cost)
    if used.cost is not None and used.unpriced_calls:
        cost += f" and {used.unpriced_calls:,} unpriced"
    if used.cost is None and used.input_tokens and not find_spec("genai_prices"):
        cost += " (prices come with the 'models' extra)"
    tokens = f"{used.input_tokens:,} tokens in, {used.output_tokens:,} out"
    return Line(
        f"{role.capitalize()} model: {counted(used.calls, 'call')}, {tokens}, {cost}", "dim"
    )


def delivered_whole(report: "DeliveryReport") -> bool:
    return report.dataset_synced and not (report.pending or report.rejected)


def delivery_lines(report: "DeliveryReport", summary: RunSummary) -> Iterator[Line]:
    counts = f"{report.delivered:,} delivered, {report.pending:,} pending"
    counts += f", {report.rejected:,} rejected" * bool(report.rejected)
    yield Line(f"Sent to {report.sink}: {counts}", "green" if delivered_whole(report) else "yellow")
    for text in (report.problem, *report.rejections[:_SHOWN_REASONS], *report.notes):
        if text:
            yield Line(f"  {one_line(text, 500)}", "yellow")
    for set_id, url in list(report.experiment_urls.items())[:_SHOWN_SCENARIOS]:
        yield Line(f"  experiment {one_line(set_id)}: {one_line(url, 2000)}")
    if first := next((trial for trial in summary.trials if trial.trace_url), None):
        yield Line(
            f"  trace of {one_line(first.scenario_id)}: {one_line(str(first.trace_url), 2000)}"
        )
    if report.pending or not report.dataset_synced:
        rest = "the rest" if report.pending else "the dataset and the experiment"
        yield Line(f"  Nothing is lost. Send {rest} with: {sync_command(summary.folder)}", "yellow")


def _failures(store: RunStore, summary: RunSummary) -> Iterator[Line]:
    groups: dict[tuple[str, str], list[TrialRow]] = {}
    for row in store.rows():
        if row.status != "passed":
            groups.setdefault((row.scenario_id, row.status), []).append(row)
    ordered = sorted(groups.values(), key=lambda rows: rows[0].status not in AGENT_FAILURES)
    shown = ordered[:_SHOWN_SCENARIOS]
    if len(ordered) > len(shown) and ordered[-1][0].status not in AGENT_FAILURES:
        # An unscored scenario is always shown, however many the agent has failed.
        shown[-1] = ordered[-1]
    for rows in shown:
        yield from _failure(store, summary, rows)
    if hidden := sum(map(len, ordered)) - sum(map(len, shown)):
        where = argument(summary.folder / SUMMARY)
        yield Line(f"{counted(hidden, 'more trial')} did not pass; {where} lists them.", "dim")
        again = command("plurai", "run", "--failed", argument(summary.folder))
        yield Line(f"Play again each scenario that did not pass: {again}", "dim")
    if shown:
        yield Line("")


def _failure(store: RunStore, summary: RunSummary, rows: list[TrialRow]) -> Iterator[Line]:
    row = rows[0]
    trial = store.trial(row.id)
    numbers = ", ".join(str(each.trial) for each in rows)
    has_several = store.info.trials > 1 or rows[-1].trial > 1
    which = f" (trial{'s' * (len(rows) > 1)} {one_line(numbers, 40)})" * has_several
    style = "bold red" if row.status in AGENT_FAILURES else "bold yellow"
    yield Line(f"{row.status.upper()} {one_line(row.scenario_id, 100)}{which}", style)
    # Why a trial went unscored ends with the remedy, which must not be cut off.
    width = 300 if row.status in AGENT_FAILURES else 700
    for reason in _reasons(trial)[:_SHOWN_REASONS]:
        yield Line(f"  {one_line(reason, width)}")
    if trial.result.stop_reason == OUT_OF_TURNS:
        yield Line("  The user was stopped at the turn limit. Try a higher --max-turns.", "yellow")
    urls = (t.trace_url for t in summary.trials if t.transcript.startswith(f"{row.folder}/"))
    url = next(urls, None)
    yield Line(f"  see:   {argument(summary.folder / row.folder)}", "dim")
    if url:
        yield Line(f"  trace: {one_line(url, 2000)}", "dim")
    yield Line(f"  rerun: {rerun_command(store.info, row.scenario_id, row.trial)}", "dim")


def _reasons(trial: FinishedTrial) -> list[str]:
    """Why the trial did not pass. The first reason begins with whose failure it is."""
    result = trial.result
    if result.status == "failed":
        return [f"agent: {v.name}: {v.comment}" for v in result.verdicts if v.passed is False]
    for event in trial.events:
        if isinstance(event, FaultEvent) and event.message == result.reason:
            turn = "" if event.turn is None else f", turn {event.turn}"
            place = event.owner != "provider" and own_place(event.traceback)
            return [f"{event.owner}{turn}: {event.message}", *[f"at {place}"] * bool(place)]
    return [f"bench: {result.reason}"]


def _totals(summary: RunSummary) -> Iterator[Line]:
    counts = summary.counts
    scored = sum(counts[status] for status in SCORED)
    unscored = len(summary.trials) - scored
    rate = f" ({percent(counts['passed'] / scored, always_decimal=True)})" if scored else ""
    text = f"{counts['passed']:,} of {counted(scored, 'scored trial')} passed{rate}"
    others = [f"{n:,} {status}" for status, n in counts.items() if n and status != "passed"]
    text += f", {unscored:,} unscored" + f": {', '.join(others)}" * bool(others)
    good = not others and summary.complete
    yield Line(text, "bold green" if good else "bold")
    if scored and unscored:
        total = Tally(counts["passed"], scored, unscored)
        yield Line(f"Counting the unscored too, passed {rate_over_all(total)}", "yellow")
    if len(summary.pass_hat_k) > 1:
        chances = list(summary.pass_hat_k.items())[:_SHOWN_PASS_HAT_K]
        yield Line("  ".join(f"pass^{k} {chance:.3f}" for k, chance in chances))
