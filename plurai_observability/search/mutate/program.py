"""What a mutant's child does: it imports `simulate.py`, and makes stored calls with no agent."""

import inspect
import time
from dataclasses import replace
from typing import Any

from plurai_observability.harness import event_loop
from plurai_observability.harness.program import HarnessProgram
from plurai_observability.harness.trial import ChildTrial
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.handlers import MockCall
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import HarnessFault, Listener, active
from plurai_observability.mocks.waiting import AWAITING
from plurai_observability.records.config import ToolMode
from plurai_observability.records.events import ToolEvent, from_fields
from plurai_observability.util.json import to_jsonable


class MutantProgram(HarnessProgram):
    """After `load` it answers one `replay`, which is a `start` frame with the `calls` to make."""

    def answer(self, frame: Any) -> Any:
        if frame["op"] == "load":
            _stop_real_tools_in_mocks()
            return super().answer(frame)
        trial = ChildTrial(frame, self._hooks, self._channel)
        trial.start()
        session = active.require_session()
        session.listener, session.model = _NoRealTools(), None
        # No agent runs, so it does not matter whether one could reach the mocks.
        tool_gate.served_outside = True
        calls = [event_loop.run(_replay(from_fields(ToolEvent, call))) for call in frame["calls"]]
        written = trial.finish()["written"]
        return {"calls": calls, "written": written, "faults": [f.message for f in session.faults]}


class _NoRealTools(Listener):
    def call_started(self, event: ToolEvent, delay: float) -> None:
        if event.mode in ("real", "observe"):
            raise _refusal(event.tool)


def _refusal(tool: str) -> HarnessFault:
    return HarnessFault(f"A mock calls the real tool {tool}, which may not run in a mutant.")


def _stop_real_tools_in_mocks() -> None:
    """In a run, the gate lets a mock's handler call a real tool. Here it must not."""
    decide = tool_gate.mode_now

    def mode_now(tool: str, args: dict[str, Any]) -> ToolMode | None:
        if tool_gate.in_turn and not registry.is_mocked(tool):
            raise _refusal(tool)
        return decide(tool, args)

    vars(tool_gate)["mode_now"] = mode_now


async def _replay(stored: ToolEvent) -> ToolEvent:
    """Only a mock's handler runs. Any other call keeps its stored result and its stored writes."""
    session = active.require_session()
    session.turn = stored.turn
    handler = registry.handlers.get(stored.tool)
    reached_handler = stored.world_changes or (stored.status == "ok" and not stored.injected)
    if handler is None or stored.mode != "mock" or not reached_handler:
        session.write(stored.world_changes)
        return replace(stored, started_at=(now := time.time()), ended_at=now)
    call = MockCall(
        stored.tool,
        to_jsonable(stored.args),
        stored.call_id,
        supplied=_defaults(registry.real_tools.get(stored.tool)),
        real_parameters=frozenset([*stored.args, *handler.parameters]),
    )
    position = len(session.events)
    await session.call(call, AWAITING)
    made = replace(session.events[position], agent=stored.agent)
    if stored.injected:
        return replace(made, injected=True, status=stored.status, result=stored.result)
    return made


def _defaults(real_tool: Any) -> dict[str, Any]:
    """A handler may count on these for the arguments that the agent left out."""
    try:
        parameters = inspect.signature(real_tool).parameters.values()
    except (TypeError, ValueError):
        return {}
    return {each.name: each.default for each in parameters if each.default is not each.empty}
