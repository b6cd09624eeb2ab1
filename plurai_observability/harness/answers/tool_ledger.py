"""Merges the mock engine's executions with the agent's reports, so that each appears once."""

from collections.abc import Callable
from dataclasses import dataclass

from plurai_observability.harness.answers.matching import align, tool_and_arguments
from plurai_observability.harness.answers.sightings import Sighting, from_messages
from plurai_observability.records.events import ToolEvent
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
        self._waiting: list[Sighting] = []

    def merge(
        self,
        turn: int,
        seen: list[ToolEvent],
        messages: list[Converted],
        trail: list[Sighting],
        interrupted: bool,
        problems: list[str],
    ) -> list[Execution]:
        earlier, self._waiting = self._waiting, []
        asked = from_messages(messages, earlier)
        reported = [_combined(*pair) for pair in align(trail, asked)] if trail else asked
        executions = []
        for event, sighting in align(seen, reported):
            if event is not None:
                event.call_id = event.call_id or (sighting.call_id if sighting else "")
                executions.append(Execution(event, sighting.asked_by if sighting else -1, True))
            if sighting is None:
                continue
            is_stale = sighting.status is None and sighting in earlier
            ran = event is not None or (not is_stale and self._ran_unseen(sighting, interrupted))
            if ran and event is None:
                unseen = self._event(sighting, turn, problems)
                executions.append(Execution(unseen, sighting.asked_by, False))
            if sighting.status is None and (interrupted or not is_stale):
                sighting.listed, sighting.asked_by = sighting.listed or ran, -1
                self._waiting.append(sighting)
        _name_the_rest([execution.event for execution in executions], turn)
        return executions

    def _ran_unseen(self, sighting: Sighting, interrupted: bool) -> bool:
        if sighting.listed:
            return False
        if sighting.status is not None or sighting.garbled:
            return True
        # With no result, the call is itself the action (a render, a hand-off), unless it is
        # waiting for the user or would have had to pass through the engine.
        return not interrupted and not self._is_mocked(sighting.tool)

    def _event(self, sighting: Sighting, turn: int, problems: list[str]) -> ToolEvent:
        event = ToolEvent(
            turn=turn,
            tool=sighting.tool,
            args=sighting.args,
            call_id=sighting.call_id,
            result=sighting.result,
            status=sighting.status or ("error" if sighting.garbled else "ok"),
            refusal=sighting.refusal,
        )
        if not self._is_mocked(sighting.tool):
            return event
        if sighting.seems_failed:
            event.mode = "mock"
            event.status = "error" if event.status == "ok" else event.status
        elif (problem := _bypassed(sighting.tool)) not in problems:
            problems.append(problem)
        return event


def _combined(dispatched: Sighting | None, asked: Sighting | None) -> Sighting:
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
