"""Merges the mock engine's executions with the agent's reports, so that each call appears once."""

from collections.abc import Callable
from dataclasses import dataclass

from plurai_observability.harness.turns.matching import align, tool_and_arguments
from plurai_observability.harness.turns.reported_calls import ReportedCall, from_messages
from plurai_observability.records.events import ModelCall, ToolEvent
from plurai_observability.records.messages import Converted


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
        messages: list[Converted],
        trail: list[ReportedCall],
        interrupted: bool,
        problems: list[str],
    ) -> list[Execution]:
        earlier, self._waiting = self._waiting, []
        asked = from_messages(messages, earlier)
        reported = [_combined(*pair) for pair in align(trail, asked)] if trail else asked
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
                executions.append(Execution(unseen, report.asked_by, False))
            if report.status is None and (interrupted or not is_stale):
                report.listed, report.asked_by = report.listed or ran, -1
                self._waiting.append(report)
        _name_the_rest([execution.event for execution in executions], turn)
        return executions

    def _ran_unseen(self, report: ReportedCall, interrupted: bool) -> bool:
        if report.listed:
            return False
        if report.status is not None or report.garbled:
            return True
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
        )
        if not self._is_mocked(report.tool):
            return event
        if report.seems_failed:
            event.mode = "mock"
            event.status = "error" if event.status == "ok" else event.status
        elif (problem := _bypassed(report.tool)) not in problems:
            problems.append(problem)
        return event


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
    model_calls: list[ModelCall], executions: list[Execution], started_at: float, ended_at: float
) -> None:
    """Untimed steps keep their order and share equally the gap that they fall in."""
    untimed: list[ModelCall | ToolEvent] = []
    placed = 0
    free_from = started_at
    for execution in executions:
        untimed += model_calls[placed : execution.asked_by + 1]
        placed = max(placed, execution.asked_by + 1)
        if execution.timed:
            _share(untimed, free_from, max(started_at, execution.event.started_at))
            untimed = []
            free_from = max(free_from, execution.event.ended_at)
        else:
            untimed.append(execution.event)
    _share([*untimed, *model_calls[placed:]], free_from, ended_at)


def _share(steps: list[ModelCall | ToolEvent], start: float, end: float) -> None:
    # Calls that ran side by side leave no gap.
    start = min(start, end)
    for index, step in enumerate(steps):
        step.started_at = start + (end - start) * index / len(steps)
        step.ended_at = min(end, start + (end - start) * (index + 1) / len(steps))
