"""Finds the calls that one answer of the model asked for.

Frameworks run such calls in threads, so the order in which they ran is chance. No verdict may rest
on it.
"""

from collections.abc import Sequence

from plurai_observability.evals.evidence import Evidence
from plurai_observability.records.events import ModelCall, ToolEvent
from plurai_observability.util.json import parsed


def asked_together(one: ToolEvent, other: ToolEvent, evidence: Evidence) -> bool:
    first, second = _place(one, evidence), _place(other, evidence)
    return first is not None and second is not None and first[:2] == second[:2]


def in_order_asked(calls: Sequence[ToolEvent], evidence: Evidence) -> list[ToolEvent]:
    """The calls of one answer change places among themselves, and all others keep theirs."""
    batches: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for ran, call in enumerate(calls):
        if place := _place(call, evidence):
            batches.setdefault(place[:2], []).append((place[2], ran))
    ordered = list(calls)
    for batch in batches.values():
        for (_, slot), (_, ran) in zip(batch, sorted(batch), strict=True):
            ordered[slot] = calls[ran]
    return ordered


def _place(call: ToolEvent, evidence: Evidence) -> tuple[int, int, int] | None:
    """The turn, the model call and the position in its answer. Ids may repeat, or be absent."""
    askers: list[ModelCall] = []
    for turn in evidence.turns:
        if turn.index > call.turn:
            break
        # Calls that wait for the user's approval run in a later turn than they were asked for in.
        askers = askers + turn.model_calls if turn.interrupt or turn.index == call.turn else []
    for number, asker in reversed(list(enumerate(askers))):
        if asker.started_at > call.started_at:
            continue
        fitting = {
            position: each["function"]["arguments"]
            for position, each in enumerate(asker.output.get("tool_calls") or ())
            if each["function"]["name"] == call.tool and each.get("id") in (call.call_id, "", None)
        }
        if fitting:
            return call.turn, number, min(fitting, key=lambda at: parsed(fitting[at]) != call.args)
    return None
