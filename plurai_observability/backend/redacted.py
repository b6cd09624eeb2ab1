"""What each kind of eval reads of a stored trial, where values may have been redacted."""

from typing import Any

from plurai_observability.backend.evidence import Evidence
from plurai_observability.bench.formats import Eval, check_of


def read_by(spec: Eval, evidence: Evidence) -> Any:
    """For the evals that compare values. Names count as read: a redacted one could be any."""
    changes = evidence.world_changes
    tools = [call.tool for call in evidence.tool_calls]
    match check_of(spec):
        case "world":
            rows = spec["world"].items()
            return list(changes), [_fields(changes.get(key), wanted) for key, wanted in rows]
        case "world_changes":
            return changes
        case "output":
            return [_fields(turn.output, spec["output"]) for turn in evidence.turns[-1:]]
        case "tool_called" | "tool_not_called":
            tool = spec.get("tool_called") or spec["tool_not_called"]
            calls = [call for call in evidence.tool_calls if call.tool == tool]
            return tools, [_fields(call.args, spec.get("args")) for call in calls]
        case "tool_order":
            return tools
    return evidence.replies


def _fields(actual: dict[str, Any] | None, wanted: dict[str, Any] | None) -> Any:
    return (list(actual), [actual.get(name) for name in wanted]) if actual and wanted else None
