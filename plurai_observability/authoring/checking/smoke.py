"""Reads what the one trial that `check` plays says about the bench."""

import ast
from collections.abc import Iterator
from pathlib import Path

from plurai_observability.authoring.checking.findings import Finding
from plurai_observability.authoring.checking.source import Source, word_of
from plurai_observability.records.events import FaultEvent, ToolEvent
from plurai_observability.records.trials import FinishedTrial
from plurai_observability.reports.text import one_line, without_libraries
from plurai_observability.simulation.setup import LoadedBench, routes_nothing

_ROUTERS = {"apply_mocks", "mock_wrap", "MockToolNode"}
_OTHER_WAYS_IN = {"mock_service_url", "MockServiceClient", "code_action_env"}
_SHOWN_TRACEBACK_LINES = 20


def outcome(trial: FinishedTrial, source: Source) -> Iterator[Finding]:
    """Why the trial did not pass."""
    faults = [event for event in trial.events if isinstance(event, FaultEvent)]
    for fault in {fault.message: fault for fault in faults}.values():
        turn = "" if fault.turn is None else f", turn {fault.turn}"
        lines = without_libraries(fault.traceback).splitlines()[-_SHOWN_TRACEBACK_LINES:]
        details = "".join(f"\n  {line:.300}" for line in lines if fault.owner != "provider")
        yield Finding("error", f"{fault.owner}{turn}: {one_line(fault.message, 1000)}{details}")
        if hint := _hint(fault, source):
            yield Finding("note", hint)
    unmet = [verdict for verdict in trial.result.verdicts if not verdict.passed]
    for verdict in unmet:
        how = "is undecided" if verdict.passed is None else "failed"
        yield Finding("error", f"The eval {verdict.name!r} {how}: {one_line(verdict.comment)}")
    if trial.result.status != "passed" and not (faults or unmet):
        yield Finding("error", trial.result.reason)


def tool_use(trial: FinishedTrial, bench: LoadedBench, source: Source) -> Iterator[Finding]:
    calls = [event for event in trial.events if isinstance(event, ToolEvent)]
    harness = bench.harness
    ran = (call for call in calls if call.mode == "real" and call.status in ("ok", "error"))
    for tool in dict.fromkeys(call.tool for call in ran if call.tool not in harness.tools):
        yield Finding(
            "warning",
            f"The tool {tool!r} ran for real, and the bench does not know it. Mock it, or give "
            "it mode: real under tools: in plurai.config.yaml.",
        )
    refused = (call for call in calls if call.rejected)
    for result in dict.fromkeys(str(call.result) for call in refused):
        yield Finding(
            "warning",
            f"{one_line(result, 300)} The agent got this as a tool error. If the real tool "
            "takes these arguments, give its mock the same parameters.",
        )
    called = {call.tool for call in calls}
    evals = trial.start.item.expected.get("evals", ()) if trial.start.item else ()
    expected = {
        tool
        for spec in evals
        if spec.get("times") != 0
        for tool in (spec.get("tool_called"), *spec.get("tool_order", ()))
    }
    ended_early = any(isinstance(event, FaultEvent) for event in trial.events)
    if routes_nothing(harness):
        return  # That has had its own warning.
    unused = []
    for tool in harness.mocks:
        configured = bench.config.tools.get(tool)
        if tool in called or harness.routed.get(tool, configured and configured.mode) == "real":
            continue
        if tool not in harness.routed and not _may_route_later(source):
            yield Finding(
                "warning",
                f"The mock of {tool!r} was never called, and no tool is routed to it, so the real "
                "tool may run. Check the name, and route the tool with plurai.apply_mocks, "
                "mock_wrap or MockToolNode.",
            )
        elif tool in expected and not ended_early:
            yield Finding(
                "warning",
                f"The mock of {tool!r} was never called, though the scenario expects it. If the "
                "agent did call that tool, the real one ran: route it before importing the agent, "
                "and hand the agent what mock_wrap returns.",
            )
        else:
            unused.append(tool)
    if unused and not ended_early:
        yield Finding(
            "note",
            f"Mocks that this scenario did not call: {one_line(', '.join(unused))}. "
            "To try one, choose a scenario that needs it with --scenario-id.",
        )


def _may_route_later(source: Source) -> bool:
    """Inspecting the harness shows only what was routed on import."""
    return bool(source.words & _OTHER_WAYS_IN) or any(
        word_of(node) in _ROUTERS
        for module in source.modules
        for function in module.nodes
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        for node in ast.walk(function)
    )


def _hint(fault: FaultEvent, source: Source) -> str | None:
    if fault.turn == 0 and fault.error_type == "IndexError":
        return 'With may_open, payload["messages"] is empty on the first call. Allow for that.'
    if fault.cause == "lazy_entities":
        return 'initial_world_state["entities"] is a lazy mapping. Make a dict of it with dict().'
    if fault.owner == "agent" and fault.cause == "missing_input":
        key = one_line(fault.message.removeprefix("KeyError: "), 60)
        return (
            f"If the graph expects {key} in its input, give the scenario "
            f"agent_context: {{{key}: ...}}."
        )
    return env_hint(source) if fault.owner == "provider" or fault.error_type == "KeyError" else None


def env_hint(source: Source) -> str | None:
    if Path(".env").is_file() and not source.words & {"load_dotenv", "env_file"}:
        return (
            "The harness does not load .env, so settings that are only there do not reach the "
            "agent. If it needs them, call dotenv.load_dotenv() before importing it."
        )
    return None
