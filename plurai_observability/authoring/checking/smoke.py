"""Reads what the one trial that `check` plays says about the bench."""

from collections.abc import Iterator
from pathlib import Path

from plurai_observability.authoring.checking.findings import Finding
from plurai_observability.authoring.checking.source import Source
from plurai_observability.records.events import FaultEvent, ToolEvent
from plurai_observability.records.trials import FinishedTrial
from plurai_observability.reports.text import one_line, without_libraries
from plurai_observability.simulation.setup import LoadedBench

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


def tool_use(trial: FinishedTrial, bench: LoadedBench) -> Iterator[Finding]:
    calls = [event for event in trial.events if isinstance(event, ToolEvent)]
    for result in dict.fromkeys(str(call.result) for call in calls if call.rejected):
        yield Finding(
            "warning",
            f"{one_line(result, 300)} The agent got this as a tool error. If the real tool "
            "takes these arguments, give its mock the same parameters.",
        )
    harness, called = bench.harness, {call.tool for call in calls}
    modes = {name: tool.mode for name, tool in bench.config.tools.items()} | harness.routed
    unused = [tool for tool in harness.mocks if tool not in called and modes.get(tool) != "real"]
    if unused and not any(isinstance(event, FaultEvent) for event in trial.events):
        yield Finding(
            "note",
            f"Mocks that this scenario did not call: {one_line(', '.join(unused))}. "
            "To try one, choose a scenario that needs it with --scenario-id.",
        )


def _hint(fault: FaultEvent, source: Source) -> str | None:
    if fault.turn == 0 and fault.error_type == "IndexError":
        return 'With may_open, payload["messages"] is empty on the first call. Allow for that.'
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
