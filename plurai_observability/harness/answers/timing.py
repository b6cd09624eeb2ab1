"""Gives times to the steps that nobody timed, from the calls that the mock engine did time."""

from plurai_observability.harness.answers.tool_ledger import Execution
from plurai_observability.records.events import ModelCall, ToolEvent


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
