"""Decides which entries in two accounts of a turn's tool calls are the same execution."""

import json
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from plurai_observability.harness.turns.reported_calls import ReportedCall
from plurai_observability.records.events import ToolEvent

Call = ReportedCall | ToolEvent
Executed = TypeVar("Executed", ReportedCall, ToolEvent)

_NEVER_RAN = ("denied", "not_dispatchable")


def align(
    executed: Sequence[Executed], reported: Sequence[ReportedCall]
) -> list[tuple[Executed | None, ReportedCall | None]]:
    """Every entry of both accounts once, paired where they agree, in the order of `executed`."""
    if len(executed) == len(reported) and all(map(_plainly_same, executed, reported)):
        return list(zip(executed, reported, strict=True))
    pairs = _pair(executed, reported)
    positions = {theirs: ours for ours, theirs in pairs.items()}
    # What only `reported` has goes just before the first execution that was reported after it.
    before: dict[int, list[ReportedCall]] = {}
    following = len(executed)
    for index in reversed(range(len(reported))):
        if index in positions:
            following = min(following, positions[index])
        else:
            before.setdefault(following, []).append(reported[index])
    aligned: list[tuple[Executed | None, ReportedCall | None]] = []
    for index in range(len(executed) + 1):
        aligned += ((None, report) for report in reversed(before.get(index, ())))
        if index < len(executed):
            aligned.append((executed[index], reported[pairs[index]] if index in pairs else None))
    return aligned


def tool_and_arguments(call: Call) -> Hashable:
    return call.tool, json.dumps(call.args, sort_keys=True)


def _plainly_same(executed: Call, reported: ReportedCall) -> bool:
    return (
        executed.tool == reported.tool
        and executed.args == reported.args
        and executed.call_id in ("", reported.call_id)
        and reported.status not in _NEVER_RAN
    )


def _pair(executed: Sequence[Call], reported: Sequence[ReportedCall]) -> dict[int, int]:
    """From the surest evidence to the weakest. Ids repeat, so order settles what is left."""
    pairs: dict[int, int] = {}
    rounds: list[tuple[Callable[[Call], Hashable], Callable[[Call, ReportedCall], bool] | None]] = [
        (lambda call: call.call_id and (call.call_id, tool_and_arguments(call)), None),
        (lambda call: call.call_id and (call.call_id, call.tool), None),
        (tool_and_arguments, None),
        (lambda call: call.tool, lambda ours, theirs: _compatible(ours.args, theirs.args)),
        (lambda call: call.tool, _ended_alike),
    ]
    refused = {index for index, call in enumerate(reported) if call.status in _NEVER_RAN}
    for key, agree in rounds:
        taken = refused.union(pairs.values())
        if len(pairs) == len(executed) or len(taken) == len(reported):
            break
        our_groups = _groups(executed, set(pairs), key)
        if not our_groups:
            continue
        for name, theirs in _groups(reported, taken, key).items():
            ours = our_groups.get(name, [])
            if agree is None:
                ours = _likeliest(executed, ours, len(theirs))
                pairs.update(zip(ours, _likeliest(reported, theirs, len(ours)), strict=True))
                continue
            if len(theirs) > len(ours):
                theirs.sort(key=lambda index: _doubt(reported[index]))
            for index in ours:
                match = next((i for i in theirs if agree(executed[index], reported[i])), None)
                if match is not None:
                    pairs[index] = match
                    theirs.remove(match)
    return pairs


def _groups(
    calls: Sequence[Call], taken: set[int], key: Callable[[Call], Hashable]
) -> dict[Hashable, list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for index, call in enumerate(calls):
        if index not in taken and (name := key(call)):
            groups.setdefault(name, []).append(index)
    return groups


def _likeliest(calls: Sequence[Call], indexes: list[int], count: int) -> list[int]:
    """When one account has more such calls, those least likely to be in the other are left out."""
    if len(indexes) <= count:
        return indexes
    return sorted(sorted(indexes, key=lambda index: _doubt(calls[index]))[:count])


def _doubt(call: Call) -> tuple[bool, ...]:
    if isinstance(call, ToolEvent):
        return (call.status != "ok",)
    return call.listed, call.status is None, call.seems_failed


def _compatible(left: Any, right: Any) -> bool:
    """Equal but for what a framework does on the way: fill in defaults and coerce types."""
    if isinstance(left, dict) and isinstance(right, dict):
        return all(_compatible(left[key], right[key]) for key in left.keys() & right.keys())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_compatible, left, right))
    return bool(left == right) or _spelling(left) == _spelling(right)


def _spelling(value: Any) -> str:
    return str(value).strip().lower().removesuffix(".0")


def _ended_alike(executed: Call, reported: ReportedCall) -> bool:
    """The last resort, for an agent that rewrites the model's arguments before it calls."""
    return reported.status is not None and (reported.status == "ok" or executed.status != "ok")
