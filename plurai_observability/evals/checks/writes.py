"""`only_writes`: which of the agent's calls may change the world, and how often."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from plurai_observability.evals.checks.failure import Failure, failure_of
from plurai_observability.evals.checks.tools import require_possible
from plurai_observability.evals.evidence import Evidence
from plurai_observability.evals.spec import AllowedWrite, Eval
from plurai_observability.evals.verdict import Undecided
from plurai_observability.records.events import ToolEvent
from plurai_observability.util.matchers import difference, has_fields
from plurai_observability.util.wording import brief

_CLOCK_SECONDS = 120


def only_writes(spec: Eval, evidence: Evidence) -> Failure | None:
    """Each difference has the tool as its `path`, and `expected` is 0 for an unlisted write."""
    allowed = spec["only_writes"]
    for each in allowed:
        require_possible(each["tool"], {}, evidence)
    found = []
    changes = evidence.world_changes if evidence.world_digest else None
    for call in _left_over(lasting_writes(evidence.tool_calls, changes), allowed):
        most = sum(each["times"] for each in allowed if is_call_of(each, call))
        made = f"{call.tool} with {brief(call.args)} changed the world in turn {call.turn}"
        limit = "no such write" if not most else f"at most {most} such write{'s' * (most > 1)}"
        comment = f"expected {limit}, but {made}{' as well' * bool(most)}"
        found.append(Failure(comment, [difference(call.tool, most, call.args)]))
    if not found:
        _require_seen_writes(allowed, evidence.tool_calls, changes)
    return failure_of(found)


def lasting_writes(
    calls: Sequence[ToolEvent], changes: Mapping[str, Any] | None
) -> list[ToolEvent]:
    """The calls that changed an entity which still differs from the start, as far as is known.

    Their status does not matter: a call may write and then fail.
    """
    writes: list[ToolEvent] = []
    for call in calls:
        if call.world_changes and not any(_only_restamps(call, first) for first in writes):
            writes.append(call)
    return [c for c in writes if changes is None or c.world_changes.keys() & changes.keys()]


def _only_restamps(call: ToolEvent, first: ToolEvent) -> bool:
    """Whether it repeats a write that had an effect, and changes nothing but that write's time."""
    if call.tool != first.tool or not call.world_changes.keys() <= first.world_changes.keys():
        return False
    return _sets_only_the_time(call) and not _sets_only_the_time(first)


def _sets_only_the_time(call: ToolEvent) -> bool:
    return all(
        fields and all(_is_near(value, call.started_at) for value in fields.values())
        for fields in call.world_changes.values()
    )


def _is_near(value: Any, now: float) -> bool:
    if isinstance(value, int | float):
        return any(abs(value // unit - now) < _CLOCK_SECONDS for unit in (1, 10**3, 10**6, 10**9))
    try:
        time = datetime.fromisoformat(value)
        # A time with no offset may be local or UTC.
        readings = (time.timestamp(), time.replace(tzinfo=time.tzinfo or UTC).timestamp())
    except (TypeError, ValueError, OverflowError, OSError):
        return False
    return any(abs(each - now) < _CLOCK_SECONDS for each in readings)


def _require_seen_writes(
    allowed: Sequence[AllowedWrite], calls: Sequence[ToolEvent], changes: Mapping[str, Any] | None
) -> None:
    """A real tool writes to a store of its own, so its call does not show what it changed."""
    if changes is not None and not changes.keys() - {k for c in calls for k in c.world_changes}:
        return
    unlimited = [each for each in allowed if "times" not in each]
    for call in calls:
        if call.mode == "real" and not any(is_call_of(each, call) for each in unlimited):
            raise Undecided(
                f"{call.tool} is a real tool, so its writes cannot be counted. "
                "List it without times, or check the world with world_changes."
            )


def is_call_of(entry: Mapping[str, Any], call: ToolEvent) -> bool:
    return call.tool == entry["tool"] and has_fields(entry.get("args", {}), call.args)


def _left_over(writes: list[ToolEvent], allowed: Sequence[AllowedWrite]) -> list[ToolEvent]:
    """The writes that no entry has room for.

    A write may fit several entries, so one that came earlier moves to another if that makes room.
    """
    taken: list[list[ToolEvent]] = [[] for _ in allowed]

    def place(call: ToolEvent, tried: set[int]) -> bool:
        for index, entry in enumerate(allowed):
            if index in tried or not is_call_of(entry, call):
                continue
            tried.add(index)
            holders = taken[index]
            if "times" not in entry or len(holders) < entry["times"]:
                holders.append(call)
                return True
            for position, holder in enumerate(holders):
                if place(holder, tried):
                    holders[position] = call
                    return True
        return False

    return [call for call in writes if not place(call, set())]
