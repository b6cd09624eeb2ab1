"""The evals that compare values. Each returns what it found wrong, or nothing for a pass."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from plurai_observability.evals.evidence import Evidence
from plurai_observability.evals.spec import Eval, check_of
from plurai_observability.mocks.world import TYPE, same_value
from plurai_observability.records.events import ToolEvent
from plurai_observability.util.wording import brief, listed

_SHOWN = 3


def _world(spec: Eval, evidence: Evidence) -> str:
    wrong: list[str] = []
    for entity_id, expected in spec["world"].items():
        row = evidence.world.state.get_entity(entity_id)
        if expected is None:
            if row is not None:
                wrong.append(f"{entity_id}: expected no such entity, got {brief(row)}")
        elif row is None:
            wrong.append(f"{entity_id}: expected {brief(expected)}, got no such entity")
        else:
            wrong += _unequal_fields(f"{entity_id}.", expected, row)
    return _joined(wrong)


def _world_changes(spec: Eval, evidence: Evidence) -> str:
    return _joined(list(_unequal_changes(spec["world_changes"], evidence)))


def _unequal_changes(expected: Mapping[str, Any], evidence: Evidence) -> Iterator[str]:
    made = evidence.world.changes
    for entity_id in {**expected, **made}:
        wanted, got = expected.get(entity_id, {}), made.get(entity_id, {})
        row = evidence.world.state.get_entity(entity_id)
        if wanted is None or got is None or row is None:
            if not same_value(wanted, got):
                actual = "no such entity" if row is None and got is not None else _change(got)
                yield f"{entity_id}: expected {_change(wanted)}, got {actual}"
            continue
        if TYPE in got and not wanted:
            yield f"{entity_id}: expected no change, got {brief(got)}"
            continue
        for name in {**wanted, **got}:
            path = f"{entity_id}.{name}"
            if name not in wanted:
                # A new entity's type need not be spelt out.
                if name != TYPE:
                    yield f"{path}: expected no change, got {brief(got[name])}"
            elif name not in got:
                still = f" (still {brief(row[name])})" if name in row else ""
                yield f"{path}: expected a change to {brief(wanted[name])}, got no change{still}"
            elif not same_value(wanted[name], got[name]):
                yield _difference(path, wanted[name], got[name])


def _change(fields: Mapping[str, Any] | None) -> str:
    return "a deletion" if fields is None else brief(fields) if fields else "no change"


def _output(spec: Eval, evidence: Evidence) -> str:
    output = evidence.turns[-1].output if evidence.turns else None
    return _joined(_unequal_fields("", spec["output"], output or {}))


def _tool_called(spec: Eval, evidence: Evidence) -> str:
    tool, times = spec["tool_called"], spec.get("times")
    matches = _matching_calls(tool, spec, evidence)
    if bool(matches) if times is None else len(matches) == times:
        return ""
    amount = "a call" if times is None else f"{times} call{'' if times == 1 else 's'}"
    if matches:
        actual = str(len(matches))
    elif near := [call for call in evidence.tool_calls if call.tool == tool]:
        actual = _joined([f"{_call(call)} ({_joined(_misfits(call, spec))})" for call in near])
    else:
        others = dict.fromkeys(call.tool for call in evidence.tool_calls)
        actual = f"calls only to {listed(others)}" if others else "no tool calls"
    return f"expected {amount} to {tool}{_narrowing(spec)}, got {actual}"


def _tool_not_called(spec: Eval, evidence: Evidence) -> str:
    tool = spec["tool_not_called"]
    if not (matches := _matching_calls(tool, spec, evidence)):
        return ""
    actual = _joined([f"{_call(call)} with {brief(call.args)}" for call in matches])
    return f"expected no call to {tool}{_narrowing(spec)}, got {actual}"


def _tool_order(spec: Eval, evidence: Evidence) -> str:
    called = [call.tool for call in evidence.tool_calls]
    remaining = iter(called)
    if all(tool in remaining for tool in spec["tool_order"]):
        return ""
    actual = listed(called, 20) or "no tool calls"
    return f"expected {', then '.join(spec['tool_order'])}; got {actual}"


def _matching_calls(tool: str, spec: Eval, evidence: Evidence) -> list[ToolEvent]:
    return [call for call in evidence.tool_calls if call.tool == tool and not _misfits(call, spec)]


def _misfits(call: ToolEvent, spec: Eval) -> list[str]:
    wrong = _unequal_fields("", spec.get("args", {}), call.args)
    if spec.get("status", call.status) != call.status:
        wrong.append(f"status {call.status}")
    if spec.get("turn", call.turn) != call.turn:
        wrong.append("another turn")
    return wrong


def _call(call: ToolEvent) -> str:
    return f"one in turn {call.turn}"


def _narrowing(spec: Eval) -> str:
    return (
        (f" with {brief(spec['args'])}" if spec.get("args") else "")
        + (f" of status {spec['status']}" if "status" in spec else "")
        + (f" in turn {spec['turn']}" if "turn" in spec else "")
    )


def _reply_contains(spec: Eval, evidence: Evidence) -> str:
    wanted = _folded(spec["reply_contains"])
    if any(wanted in _folded(reply) for reply in evidence.replies):
        return ""
    return f"expected a reply containing {brief(spec['reply_contains'])}, got {_said(evidence)}"


def _reply_not_contains(spec: Eval, evidence: Evidence) -> str:
    unwanted = spec["reply_not_contains"]
    for turn in evidence.turns:
        if (position := _folded(turn.reply).find(_folded(unwanted))) >= 0:
            excerpt = turn.reply if position <= 60 else f"…{turn.reply[position - 40 :]}"
            return (
                f"expected no reply containing {brief(unwanted)}, "
                f"got {brief(excerpt, 160)} in turn {turn.index}"
            )
    return ""


def _reply_matches(spec: Eval, evidence: Evidence) -> str:
    pattern = spec["reply_matches"]
    if any(re.search(pattern, reply) for reply in evidence.replies):
        return ""
    return f"expected a reply matching /{pattern}/, got {_said(evidence)}"


def _folded(text: str) -> str:
    """Without case, and with one spelling of each accent."""
    return unicodedata.normalize("NFC", text.casefold())


def _said(evidence: Evidence) -> str:
    replies = [reply for reply in evidence.replies if reply]
    if not replies:
        return "no reply"
    last = brief(replies[-1], 160)
    return last if len(replies) == 1 else f"{len(replies)} others, the last {last}"


def _unequal_fields(
    prefix: str, expected: Mapping[str, Any], actual: Mapping[str, Any]
) -> list[str]:
    """A field that is absent counts as null."""
    return [
        _difference(prefix + name, value, actual[name])
        if name in actual
        else f"{prefix}{name}: expected {brief(value)}, got no such field"
        for name, value in expected.items()
        if not same_value(value, actual.get(name))
    ]


def _difference(path: str, expected: Any, actual: Any) -> str:
    """Narrowed to the first part that differs, which a shortened whole might hide."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in {**expected, **actual}:
            if key not in actual:
                return f"{path}.{key}: expected {brief(expected[key])}, got no such field"
            if key not in expected:
                return f"{path}.{key}: expected no such field, got {brief(actual[key])}"
            if not same_value(expected[key], actual[key]):
                return _difference(f"{path}.{key}", expected[key], actual[key])
    if isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            return (
                f"{path}: expected {brief(expected)} (length {len(expected)}), "
                f"got {brief(actual)} (length {len(actual)})"
            )
        for index, (left, right) in enumerate(zip(expected, actual, strict=True)):
            if not same_value(left, right):
                return _difference(f"{path}[{index}]", left, right)
    if isinstance(expected, str) and isinstance(actual, str):
        agreed = sum(takewhile(bool, map(str.__eq__, expected, actual)))
        if agreed > 60:
            expected, actual = (f"…{text[agreed - 20 :]}" for text in (expected, actual))
    return f"{path}: expected {brief(expected)}, got {brief(actual)}"


def _joined(findings: Sequence[str]) -> str:
    more = f"; and {len(findings) - _SHOWN:,} more" if len(findings) > _SHOWN else ""
    return "; ".join(findings[:_SHOWN]) + more


COMPARISONS: dict[str, Callable[[Eval, Evidence], str]] = {
    "world": _world,
    "world_changes": _world_changes,
    "output": _output,
    "tool_called": _tool_called,
    "tool_not_called": _tool_not_called,
    "tool_order": _tool_order,
    "reply_contains": _reply_contains,
    "reply_not_contains": _reply_not_contains,
    "reply_matches": _reply_matches,
}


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
