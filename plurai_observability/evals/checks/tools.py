"""`tool_called`, `tool_not_called`, `tool_order` and `only_after`: checks of the agent's calls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from plurai_observability.evals.checks.batches import asked_together, in_order_asked
from plurai_observability.evals.checks.failure import (
    Failure,
    count_fits,
    described,
    failure_of,
    joined,
    wanted_count,
)
from plurai_observability.evals.checks.unmatchable import (
    AllFields,
    example_of_schema,
    example_of_type,
    require_matchable,
    why_not_comparable,
)
from plurai_observability.evals.checks.world import fields_read
from plurai_observability.evals.evidence import Evidence
from plurai_observability.evals.spec import Eval, ExpectedCall
from plurai_observability.evals.verdict import Undecided
from plurai_observability.records.events import ToolEvent
from plurai_observability.util.matchers import (
    MISSING,
    difference,
    field_differences,
    has_fields,
    value_at,
)
from plurai_observability.util.wording import brief, listed, suggest


def tool_called(spec: Eval, evidence: Evidence) -> Failure | None:
    tool, args, times = spec["tool_called"], spec.get("args", {}), spec.get("times")
    require_possible(tool, args, evidence)
    candidates = [
        call
        for call in _in_scope(tool, spec, evidence)
        # A call that was refused for its arguments did nothing, unless the failure is the point.
        if not call.rejected or "status" in spec
    ]
    fitting = [call for call in candidates if has_fields(args, call.args)]
    if count_fits(len(fitting), times):
        if times is not None:
            _require_comparable(tool, args, candidates)
        return None
    expected = f"expected {wanted_count(times, 'call')} to {tool}{_narrowing(spec)}"
    if fitting:
        return Failure(
            f"{expected}, got {len(fitting)}", [difference("times", times, len(fitting))]
        )
    if not (near := [call for call in evidence.tool_calls if call.tool == tool]):
        others = dict.fromkeys(call.tool for call in evidence.tool_calls)
        actual = f"calls only to {listed(others)}" if others else "no tool calls"
        return Failure(f"{expected}, got {actual}")
    actual = joined([f"one in turn {c.turn} ({_misfits(c, spec, evidence)})" for c in near])
    nearest = min((list(field_differences(args, call.args, "args")) for call in near), key=len)
    return Failure(f"{expected}, got {actual}", nearest)


def tool_not_called(spec: Eval, evidence: Evidence) -> Failure | None:
    tool, args = spec["tool_not_called"], spec.get("args", {})
    candidates = _in_scope(tool, spec, evidence)
    if not (fitting := [call for call in candidates if has_fields(args, call.args)]):
        require_possible(tool, args, evidence)
        _require_comparable(tool, args, candidates)
        return None
    if args and not any(call.rejected for call in fitting):
        # A misspelt argument under `$not`, or one that is expected to be null, fits every call.
        require_possible(tool, args, evidence)
    actual = joined([f"one in turn {call.turn} with {brief(call.args)}" for call in fitting])
    return Failure(
        f"expected no call to {tool}{_narrowing(spec)}, got {actual}",
        [{"path": f"{tool} in turn {call.turn}", "actual": call.args} for call in fitting],
    )


def tool_order(spec: Eval, evidence: Evidence) -> Failure | None:
    wanted = expected_calls(spec)
    for each in wanted:
        require_possible(each["tool"], each.get("args", {}), evidence)
    calls = in_order_asked(counted_calls(evidence.tool_calls), evidence)
    calls = [_with_defaults(call, wanted, evidence) for call in calls]
    remaining = (call for call in calls if not call.rejected)
    if all(
        any(c.tool == each["tool"] and has_fields(each.get("args", {}), c.args) for c in remaining)
        for each in wanted
    ):
        return None
    detailed = {each["tool"] for each in wanted if each.get("args")}
    expected = [_named(each["tool"], each.get("args")) for each in wanted]
    actual = [
        _named(call.tool, call.args if call.tool in detailed else None)
        + (" (refused for its arguments)" if call.rejected else "")
        for call in calls
    ]
    return Failure(
        f"expected {', then '.join(expected)}; got {listed(actual, 20) or 'no tool calls'}",
        [difference("tool_order", expected, actual)],
    )


def only_after(spec: Eval, evidence: Evidence) -> Failure | None:
    found = []
    for later, earlier in spec["only_after"].items():
        for tool in (later, earlier):
            require_possible(tool, {}, evidence)
        succeeded: list[ToolEvent] = []
        for call in evidence.tool_calls:
            if call.tool == earlier and call.status == "ok":
                succeeded.append(call)
            elif call.tool == later and not any(_came_first(c, call, evidence) for c in succeeded):
                others = (each for each in evidence.tool_calls if each.tool == earlier)
                is_beside = any(asked_together(each, call, evidence) for each in others)
                actual = "both in one answer of the model" if is_beside else "one before that"
                comment = (
                    f"expected {later} only after a successful {earlier}, "
                    f"got {actual} in turn {call.turn}"
                )
                path = f"{later} in turn {call.turn}"
                found.append(Failure(comment, [{"path": path, "actual": call.args}]))
    return failure_of(found)


def expected_calls(spec: Eval) -> list[ExpectedCall]:
    """Each tool that an eval names, with the arguments that it expects of it."""
    if tool := spec.get("tool_called") or spec.get("tool_not_called"):
        return [{"tool": tool, "args": spec.get("args", {})}]
    named = [
        *spec.get("tool_order", ()),
        *(t for p in spec.get("only_after", {}).items() for t in p),
    ]
    return [{"tool": each} if isinstance(each, str) else each for each in named]


def is_upper_bound(times: Any) -> bool:
    return bool(times == 0 or (isinstance(times, dict) and times.keys() <= {"$lt", "$lte"}))


def read_by_tool_checks(spec: Eval, evidence: Evidence) -> Any:
    return [call.tool for call in evidence.tool_calls], [
        fields_read(call.args, each.get("args"))
        for each in expected_calls(spec)
        for call in evidence.tool_calls
        if call.tool == each["tool"]
    ]


def counted_calls(calls: Sequence[ToolEvent]) -> list[ToolEvent]:
    """A call that paused to ask the user and then ran again is one call."""
    return [
        call
        for position, call in enumerate(calls, 1)
        if call.status != "interrupted"
        or not any((each.tool, each.args) == (call.tool, call.args) for each in calls[position:])
    ]


def known_tools(evidence: Evidence) -> list[str]:
    """Those that the bench names, that the agent's model was offered, or that were called."""
    offered = (t for turn in evidence.turns for call in turn.model_calls for t in call.tools or ())
    called = (call.tool for call in evidence.tool_calls)
    return list(dict.fromkeys([*(evidence.bench_tools or ()), *offered, *called]))


def require_possible(tool: str, args: Mapping[str, Any], evidence: Evidence) -> None:
    """Raises `Undecided` for a tool, or arguments, that no call on record could have had."""
    evidence.require_visible(tool)
    bench_tools = evidence.bench_tools
    if bench_tools is not None and tool not in bench_tools:
        known = known_tools(evidence)
        if tool not in known:
            remedy = f"{suggest(tool, known)} " if known else ""
            raise Undecided(
                f"No tool {tool!r} is known to the bench or was seen in the trial. {remedy}"
                "If the name is right, list it under tools: in plurai.config.yaml."
            )
    if args:
        require_matchable(args, list(_example_arguments(tool, evidence)), tool)


def _example_arguments(tool: str, evidence: Evidence) -> Iterator[Any]:
    yield from (c.args for c in evidence.tool_calls if c.tool == tool and not c.rejected)
    known = (evidence.bench_tools or {}).get(tool)
    if known and known.parameters is not None:
        yield AllFields({name: example_of_type(kind) for name, kind in known.parameters.items()})
    yield from map(example_of_schema, _schemas(tool, evidence))


def _schemas(tool: str, evidence: Evidence) -> Iterator[Any]:
    for turn in evidence.turns:
        for call in turn.model_calls:
            for definition in call.tool_definitions:
                if definition["name"] == tool:
                    yield definition.get("parameters")


def _with_defaults(
    call: ToolEvent, wanted: Sequence[ExpectedCall], evidence: Evidence
) -> ToolEvent:
    """An argument that the eval names and the agent left out has the default of the tool's schema.

    An eval that expects null there asks whether it was left out, so it gets no default.
    """
    left_out = [
        name
        for each in wanted
        if each["tool"] == call.tool
        for name, value in each.get("args", {}).items()
        if name not in call.args and value not in (None, {"$not": None})
    ]
    defaults = {
        name: default
        for name in left_out
        for schema in _schemas(call.tool, evidence)
        if (default := value_at(schema, f"properties.{name}.default")) is not MISSING
    }
    return replace(call, args=call.args | defaults) if defaults else call


def _require_comparable(tool: str, args: Mapping[str, Any], calls: Sequence[ToolEvent]) -> None:
    """A call must not escape a limit by the type of a value, or by leaving out a flag."""
    for call in (each for each in calls if not each.rejected):
        if flaw := why_not_comparable(args, call.args, tool):
            raise Undecided(f"The call in turn {call.turn} cannot be compared. {flaw}")
        flags = {name: False for name in args if args[name] is False and name not in call.args}
        if flags and has_fields(args, call.args | flags):
            raise Undecided(
                f"The call in turn {call.turn} left out {listed(flags)}, whose default is not "
                "known. If the default is false, write {$not: true} in place of false."
            )


def _in_scope(tool: str, spec: Eval, evidence: Evidence) -> list[ToolEvent]:
    """The calls to the tool that have the eval's `status` and `turn`."""
    turn = evidence.turn(spec["turn"]).index if "turn" in spec else None
    calls = [
        _with_defaults(call, expected_calls(spec), evidence)
        for call in evidence.tool_calls
        if call.tool == tool and turn in (None, call.turn)
        if spec.get("status", call.status) == call.status
    ]
    return counted_calls(calls)


def _came_first(earlier: ToolEvent, later: ToolEvent, evidence: Evidence) -> bool:
    """Calls that ran side by side are in no order. A real tool's times may be only estimates."""
    if asked_together(earlier, later, evidence):
        return False
    return "real" in (earlier.mode, later.mode) or earlier.ended_at <= later.started_at


def _misfits(call: ToolEvent, spec: Eval, evidence: Evidence) -> str:
    wrong = [described(each) for each in field_differences(spec.get("args", {}), call.args)]
    if call.rejected and "status" not in spec:
        wrong.insert(0, f"refused for its arguments: {brief(call.result)}")
    if spec.get("status", call.status) != call.status:
        wrong.append(f"status {call.status}")
    if "turn" in spec and evidence.turn(spec["turn"]).index != call.turn:
        wrong.append("another turn")
    return joined(wrong)


def _named(tool: str, args: Mapping[str, Any] | None) -> str:
    return f"{tool} with {brief(args)}" if args else tool


def _narrowing(spec: Eval) -> str:
    return (
        (f" with {brief(spec['args'])}" if spec.get("args") else "")
        + (f" of status {spec['status']}" if "status" in spec else "")
        + (f" in turn {spec['turn']}" if "turn" in spec else "")
    )
