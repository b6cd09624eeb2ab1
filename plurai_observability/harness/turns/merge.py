"""Merges the mock engine's executions with all other accounts, so that each call appears once."""

from collections.abc import Callable
from dataclasses import dataclass

from plurai_observability.harness.turns.matching import align, tool_and_arguments
from plurai_observability.harness.turns.reported_calls import ReportedCall, from_messages
from plurai_observability.harness.turns.steps import Step, Steps
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.records.events import ModelCall, ToolEvent


@dataclass
class Execution:
    event: ToolEvent
    asked_by: int
    """The position of the model call that asked for it, or -1."""
    timed: bool


class ToolLedger:
    """A call may be asked for in one turn and run or be answered in a later one."""

    def __init__(self, is_mocked: Callable[[str], bool]) -> None:
        self._is_mocked = is_mocked
        self._waiting: list[ReportedCall] = []

    def merge(
        self,
        turn: int,
        seen: list[ToolEvent],
        steps: Steps,
        trail: list[ReportedCall],
        from_spans: list[ReportedCall],
        interrupted: bool,
        problems: list[str],
    ) -> list[Execution]:
        earlier, self._waiting = self._waiting, []
        asked = from_messages(steps.messages(), earlier)
        for call in asked[len(earlier) :]:
            if call.asked_by >= 0:
                _add_what_was_watched(call, steps.steps[call.asked_by])
        reported = [_combined(*pair) for pair in align(trail, asked)] if trail else asked
        from_spans = [span for span in from_spans if not _is_a_servers_view(span, seen)]
        if from_spans:
            reported = [_timed(*pair) for pair in align(reported, from_spans)]
        executions = []
        for event, report in align(seen, reported):
            if event is not None:
                event.call_id = event.call_id or (report.call_id if report else "")
                executions.append(Execution(event, report.asked_by if report else -1, True))
            if report is None:
                continue
            is_stale = report.status is None and report in earlier
            ran = event is not None or (not is_stale and self._ran_unseen(report, interrupted))
            if ran and event is None:
                unseen = self._event(report, turn, problems)
                executions.append(Execution(unseen, report.asked_by, report.times is not None))
            if report.status is None and (interrupted or not is_stale):
                report.listed, report.asked_by = report.listed or ran, -1
                self._waiting.append(report)
        _name_the_rest([execution.event for execution in executions], turn)
        return executions

    def _ran_unseen(self, report: ReportedCall, interrupted: bool) -> bool:
        if report.listed:
            return False
        if report.status is not None or report.garbled or report.not_offered:
            return True
        if report.only_watched and not tool_gate.may_run_unseen(report.tool):
            return False
        # With no result, the call is itself the action (a render, a hand-off), unless it is
        # waiting for the user or would have had to pass through the engine.
        return not interrupted and not self._is_mocked(report.tool)

    def _event(self, report: ReportedCall, turn: int, problems: list[str]) -> ToolEvent:
        event = ToolEvent(
            turn=turn,
            tool=report.tool,
            args=report.args,
            call_id=report.call_id,
            result=report.result,
            status=report.status or ("error" if report.garbled else "ok"),
            refusal=report.refusal,
            agent=report.agent,
        )
        event.started_at, event.ended_at = report.times or (0.0, 0.0)
        if report.not_offered and (report.seems_failed or not self._is_mocked(report.tool)):
            event.status = "not_dispatchable"
            return event
        if not self._is_mocked(report.tool):
            has_run = report.status == "ok" and not report.seems_failed
            problem = tool_gate.ran_unseen(report.tool, report.args) if has_run else None
            if problem and problem not in problems:
                problems.append(problem)
            return event
        if report.seems_failed:
            event.mode = "mock"
            event.status = "error" if event.status == "ok" else event.status
        elif tool_gate.is_gated_by_a_framework(report.tool):
            # Its body cannot have run unseen, so a guard of the agent's own has answered.
            event.status = "denied"
            event.refusal = {"by": "agent", "reason": "The agent answered in the tool's place."}
        elif (problem := _bypassed(report.tool)) not in problems:
            problems.append(problem)
        return event


def _is_a_servers_view(span: ReportedCall, seen: list[ToolEvent]) -> bool:
    """An MCP server's span names a tool without the prefix that its client has added."""
    start, end = span.times or (0.0, 0.0)
    return any(
        event.tool.endswith(f"_{span.tool}") and start <= event.started_at <= end for event in seen
    )


def _add_what_was_watched(call: ReportedCall, step: Step) -> None:
    if step.seen is None:
        return
    call.agent, call.only_watched = step.seen.record.agent, not step.returned
    answered_there = {result["tool_call_id"] for result in step.seen.hosted_results}
    if call.tool not in step.seen.offered and call.call_id not in answered_there:
        call.not_offered = True


def _timed(known: ReportedCall | None, span: ReportedCall | None) -> ReportedCall:
    if known is None:
        assert span is not None
        return span
    if span is not None:
        known.times = span.times
        if known.status is None and known.only_watched:
            known.status, known.result = span.status, span.result
    return known


def _combined(dispatched: ReportedCall | None, asked: ReportedCall | None) -> ReportedCall:
    """The trail knows how a call ended; the messages know which model call asked for it."""
    if dispatched is None:
        assert asked is not None
        return asked
    if asked is not None:
        dispatched.asked_by, dispatched.listed = asked.asked_by, asked.listed
    return dispatched


def _name_the_rest(events: list[ToolEvent], turn: int) -> None:
    """A retry shares the id of the call it repeats. Any other call without one gets a new one."""
    nameless = [(number, event) for number, event in enumerate(events, 1) if not event.call_id]
    for number, event in reversed(nameless):
        event.call_id = f"call_{turn}_{number}"
        if event.status == "error" and number < len(events):
            retry = events[number]
            was_asked = not retry.call_id.startswith(f"call_{turn}_")
            if was_asked and tool_and_arguments(retry) == tool_and_arguments(event):
                event.call_id = retry.call_id


def _bypassed(tool: str) -> str:
    return (
        f"The mocked tool {tool!r} returned a result without reaching its mock, so the real tool "
        "may have run. Route it through plurai.mock_wrap, apply_mocks or MockToolNode, or give it "
        "mode: real in plurai.config.yaml. If the agent refused the call itself, report that in "
        "this turn's tool_trail."
    )


def infer_times(
    steps: list[Step], executions: list[Execution], started_at: float, ended_at: float
) -> None:
    """What nobody timed keeps its order, and shares equally the gap that it falls in."""
    ordered: list[tuple[ModelCall | ToolEvent, bool]] = []
    placed = 0
    for execution in [*executions, None]:
        until = len(steps) if execution is None else execution.asked_by + 1
        ordered += [(step.call, step.call.watched) for step in steps[placed:until] if step.call]
        placed = max(placed, until)
        if execution is not None:
            ordered.append((execution.event, execution.timed))
    untimed: list[ModelCall | ToolEvent] = []
    free_from = started_at
    for call, is_timed in ordered:
        if is_timed:
            _share(untimed, free_from, max(started_at, call.started_at))
            untimed = []
            free_from = max(free_from, call.ended_at)
        else:
            untimed.append(call)
    _share(untimed, free_from, ended_at)


def _share(steps: list[ModelCall | ToolEvent], start: float, end: float) -> None:
    # Calls that ran side by side leave no gap.
    start = min(start, end)
    for index, step in enumerate(steps):
        step.started_at = start + (end - start) * index / len(steps)
        step.ended_at = min(end, start + (end - start) * (index + 1) / len(steps))
