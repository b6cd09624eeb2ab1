"""Gathers a trial's events from the child's frames."""

import hashlib
import time
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from plurai_observability.process.frames import Notice, TurnPlayed
from plurai_observability.records.events import Event, FaultEvent, ModelCall, ToolEvent, TurnEvent
from plurai_observability.records.prompts import PromptPacker
from plurai_observability.records.scenarios import UserTurn
from plurai_observability.util.json import dumps


@dataclass
class _WatchedCall:
    record: dict[str, Any]
    prompt: list[int]
    tools: list[dict[str, Any]]


class TurnLog:
    """Holds a turn's tool calls until it ends, when the agent's messages supply their ids."""

    def __init__(self, on_event: Callable[[Event], None]) -> None:
        self.events: list[Event] = []
        self.faults: list[FaultEvent] = []
        self._on_event = on_event
        self._turn: dict[str, Any] | None = None
        self._calls: dict[int, ToolEvent] = {}
        self._handler_starts: dict[int, float] = {}
        self._unrecorded_faults: list[FaultEvent] = []
        self._model_calls: dict[int, _WatchedCall] = {}
        self._messages: list[bytes] = []
        self._tools: list[dict[str, Any]] = []
        self._packer = PromptPacker()

    def begin_turn(
        self, index: int, user: UserTurn | None, inputs: dict[str, Any] | None, started_at: float
    ) -> None:
        self._turn = {"index": index, "inputs": inputs, "started_at": started_at}
        if user is not None:
            self._turn |= {
                "user": user.text,
                "files": [_file_facts(f.name, f.content_type, f.data) for f in user.files],
                "interrupt_choice": user.interrupt_choice,
                "channel_inputs": user.channel_inputs,
            }

    def take(self, frame: Notice) -> None:
        if frame["op"] == "tool_started":
            call = self._calls[frame["number"]] = ToolEvent(**frame["event"])
            if call.mode == "mock":
                self._handler_starts[frame["number"]] = call.started_at + frame["delay"]
        elif frame["op"] == "tool_ended":
            self._handler_starts.pop(frame["number"], None)
            if frame["number"] in self._calls:
                vars(self._calls[frame["number"]]).update(frame["fields"])
        elif frame["op"] == "model_started":
            self._messages += map(dumps, frame["messages"])
            self._tools = self._tools if frame["tools"] is None else frame["tools"]
            watched = _WatchedCall(frame["call"], frame["prompt"], self._tools)
            self._model_calls[frame["number"]] = watched
        elif frame["op"] == "model_ended":
            if frame["number"] in self._model_calls:
                self._model_calls[frame["number"]].record = frame["call"]
        elif frame["op"] == "tools_hidden" and self._turn is not None:
            self._turn["visible_tools"] = frame["visible"]
        elif frame["op"] == "fault":
            self.add_fault(FaultEvent(**frame["fault"]))

    def add_fault(self, fault: FaultEvent) -> None:
        fault.at = fault.at or time.time()
        self.faults.append(fault)
        if self._turn is None:
            self._record(fault)
        else:
            fault.turn = self._turn["index"]
            self._unrecorded_faults.append(fault)

    def running_mock(self, since: float) -> str | None:
        """A tool whose mock handler has been running since that time or longer."""
        starts = self._handler_starts.items()
        return next((self._calls[n].tool for n, started in starts if started <= since), None)

    def model_calls(self) -> list[ModelCall]:
        """Those of the turn that is under way. One that has not ended has an `ended_at` of 0."""
        return [ModelCall(**call.record) for call in self._model_calls.values()]

    def called_a_mock(self) -> bool:
        return any(call.mode == "mock" for call in self._calls.values())

    def end_turn(self, answer: TurnPlayed | None) -> TurnEvent:
        """With no answer, the turn is listed with the calls that it made."""
        assert self._turn is not None
        fields = answer["turn"] if answer else {"ended_at": time.time()}
        turn = TurnEvent.from_json(self._turn | fields)
        if answer is None:
            turn.model_calls = self.model_calls()
        numbers = answer["watched"] if answer else list(self._model_calls)
        for number, model_call in zip(numbers, turn.model_calls, strict=True):
            if number is not None:
                self._add_prompt(model_call, self._model_calls.pop(number), turn.ended_at)
        listed: list[Any]
        listed = answer["tool_calls"] if answer else [[number, ""] for number in self._calls]
        for position, entry in enumerate(listed, 1):
            if isinstance(entry, dict):
                call = ToolEvent(**entry)
            else:
                number, call_id = entry
                self._handler_starts.pop(number, None)
                call = self._calls.pop(number)
                call.call_id = call_id or call.call_id or f"call-{turn.index}-{position}"
            call.turn, call.ended_at = turn.index, call.ended_at or turn.ended_at
            self._record(call)
        self._record(turn)
        for fault in self._unrecorded_faults:
            self._record(fault)
        self._turn, self._unrecorded_faults = None, []
        return turn

    def _add_prompt(self, call: ModelCall, watched: _WatchedCall, turn_ended_at: float) -> None:
        if not call.ended_at:
            call.ended_at, call.error = turn_ended_at, "The turn ended before the call did."
        prompt = [self._messages[position] for position in watched.prompt]
        self._packer.pack(call, prompt, watched.tools)

    def _record(self, event: Event) -> None:
        self.events.append(event)
        self._on_event(event)


def _file_facts(name: str, content_type: str, data: str) -> dict[str, Any]:
    content = b64decode(data)
    return {
        "name": name,
        "content_type": content_type,
        "size_bytes": len(content),
        "sha256": hashlib.sha256(content).hexdigest(),
    }
