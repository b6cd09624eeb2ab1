"""Tells the calls that the agent made from those that one mock made to another."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from plurai_observability.records.events import Event, ToolEvent, TurnEvent
from plurai_observability.records.trials import DatasetItem


def own_calls(events: Sequence[Event], item: DatasetItem) -> dict[int, ToolEvent]:
    """The agent's calls, by position in `events`. Each has the writes of the calls inside it.

    Handlers run one at a time, so a call that began and ended within a mock's call is that mock's,
    unless a model asked for it, or the mock's call was waiting out an injected delay.
    """
    delayed = {fault.get("tool") for fault in item.input.get("inject", ()) if fault.get("delay")}
    asked = {call.get("id") for call in _asked_for(events)}
    own: dict[int, ToolEvent] = {}
    running: list[ToolEvent] = []
    for position, call in enumerate(events):
        if not isinstance(call, ToolEvent):
            continue
        running = [each for each in running if each.ended_at > call.started_at]
        around = [
            each
            for each in running
            if each.started_at < call.started_at and call.ended_at < each.ended_at
            if call.call_id == each.call_id or call.call_id not in asked
        ]
        if around and call.mode in ("mock", "model"):
            # Of several, the one that ends first was running, and the others were waiting for it.
            writes = min(around, key=lambda each: each.ended_at).world_changes
            for key, fields in call.world_changes.items():
                writes[key] = fields and (writes.get(key) or {}) | fields
            continue
        own[position] = replace(call, world_changes=dict(call.world_changes))
        if call.mode == "mock" and not (call.injected and call.tool in delayed):
            running.append(own[position])
    return own


def _asked_for(events: Sequence[Event]) -> Iterator[Mapping[str, Any]]:
    for turn in events:
        for answer in turn.model_calls if isinstance(turn, TurnEvent) else ():
            yield from answer.output.get("tool_calls") or ()
