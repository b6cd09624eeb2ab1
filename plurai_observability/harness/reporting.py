"""Tells the runner of tool calls and faults as they happen, so that a crash loses none."""

import os
import threading
import time

from plurai_observability.mocks.session import Listener
from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import FaultSeen, ToolEnded, ToolStarted
from plurai_observability.records.events import FaultEvent, ToolEvent

_FORKED = (
    "A mock was called in a forked copy of the child, whose world is lost when it exits. Start "
    "that process afresh and have it call plurai.configure() with plurai.mock_service_url()."
)


class Reporter(Listener):
    """Numbers a trial's calls, so that later frames can refer to them."""

    def __init__(self, channel: Channel) -> None:
        self.listening = False
        """Calls that a set-up hook makes are not the agent's, and are not reported."""
        self._channel = channel
        self._pid = os.getpid()
        self._numbers: dict[int, int] = {}
        self._since_last_turn: list[ToolEvent] = []
        self._lock = threading.Lock()

    def number(self, event: ToolEvent) -> int | None:
        return self._numbers.get(id(event))

    def take_calls(self) -> list[ToolEvent]:
        with self._lock:
            calls, self._since_last_turn = self._since_last_turn, []
        return calls

    def call_started(self, event: ToolEvent, delay: float) -> None:
        if not self.listening:
            return
        if os.getpid() != self._pid:
            self.fault(FaultEvent(owner="harness", message=_FORKED, at=time.time()))
            return
        with self._lock:
            number = self._numbers[id(event)] = len(self._numbers)
            self._since_last_turn.append(event)
            self._channel.send(
                ToolStarted(op="tool_started", number=number, event=event, delay=delay)
            )

    def call_ended(self, event: ToolEvent) -> None:
        if self.listening and (number := self.number(event)) is not None:
            outcome = ("result", "status", "rejected", "world_changes", "ended_at")
            fields = {name: getattr(event, name) for name in outcome}
            self._channel.send(ToolEnded(op="tool_ended", number=number, fields=fields))

    def fault(self, fault: FaultEvent) -> None:
        self._channel.send(FaultSeen(op="fault", fault=fault))
