"""What a mutant's child does: it imports `simulate.py`, and makes stored calls with no agent."""

import inspect
import time
from dataclasses import replace
from types import FunctionType
from typing import Any

from plurai_observability.harness import event_loop, lifetime
from plurai_observability.harness.program import HarnessProgram
from plurai_observability.harness.trial import ChildTrial
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.handlers import MockCall
from plurai_observability.mocks.real_bodies import real_code
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import HarnessFault, Listener, active, running_call
from plurai_observability.mocks.waiting import AWAITING
from plurai_observability.mocks.world import TYPE
from plurai_observability.records.config import ToolMode
from plurai_observability.records.events import ToolEvent, from_fields
from plurai_observability.util.json import to_jsonable


class MutantProgram(HarnessProgram):
    """After `load` it answers one `replay`, which is a `start` frame with the `calls` to make."""

    def answer(self, frame: Any) -> Any:
        if frame["op"] == "load":
            _stop_real_tools_in_mocks()
            return super().answer(frame)
        # This is where a service would be started, and a service is the agent.
        lifetime.before_first_turn.clear()
        trial = ChildTrial(frame, self._hooks, self._channel)
        trial.start()
        session = active.require_session()
        session.listener, session.model = _NoRealTools(), None
        # No agent runs, so it does not matter whether one could reach the mocks.
        tool_gate.served_outside = True
        stored = [from_fields(ToolEvent, call) for call in frame["calls"]]
        # In the run, it was the model's request for a tool that had its function guarded.
        for tool in dict.fromkeys(frame["tools"]):
            if not tool_gate.stops(tool):
                tool_gate.model_asks_for(tool, [{"name": tool}], None)
        calls: list[ToolEvent] = []
        ids: dict[str, str] = {}
        for call in stored:
            made = event_loop.run(_replay(call, ids))
            for old, new in zip(_created([call]), _created(made), strict=False):
                ids.setdefault(old, new)
            calls += made
        written = trial.finish()["written"]
        faults = [fault.message for fault in session.faults]
        return {"calls": calls, "ids": ids, "written": written, "faults": faults}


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
        running = running_call.get()
        passes_through = running and running.tool == tool and not _is_its_own_mock(tool)
        if tool_gate.in_turn and (passes_through or not registry.is_mocked(tool)):
            raise _refusal(tool)
        return decide(tool, args)

    vars(tool_gate)["mode_now"] = mode_now


def _is_its_own_mock(tool: str) -> bool:
    """Whether the harness has registered the tool's very function as its handler."""
    handler = registry.handlers.get(tool)
    functions = (handler and handler.function, _function_of(registry.real_tools.get(tool)))
    plain = [getattr(each, "__func__", each) for each in functions]
    bodies = [inspect.unwrap(each) for each in plain if isinstance(each, FunctionType)]
    codes = [real_code(each) for each in bodies if isinstance(each, FunctionType)]
    return len(codes) == 2 and codes[0] is codes[1]


def _function_of(tool: Any) -> Any:
    """A framework's tool object keeps its function under one of these names."""
    inner = (getattr(tool, name, None) for name in ("func", "coroutine", "function"))
    return next(filter(callable, inner), tool)


def _created(calls: list[ToolEvent]) -> list[str]:
    return [key for call in calls for key, row in call.world_changes.items() if TYPE in (row or ())]


def _renamed(value: Any, ids: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {ids.get(key, key): _renamed(each, ids) for key, each in value.items()}
    if isinstance(value, list):
        return [_renamed(each, ids) for each in value]
    return ids.get(value, value) if isinstance(value, str) else value


async def _replay(stored: ToolEvent, ids: dict[str, str]) -> list[ToolEvent]:
    """The call, and those that its mock made. `ids` has the present id of each new entity.

    Only a mock's handler runs. Any other call keeps its stored result and its stored writes.
    """
    args, writes = _renamed([stored.args, stored.world_changes], ids)
    stored = replace(stored, args=args, world_changes=writes)
    session = active.require_session()
    session.turn = stored.turn
    handler = registry.handlers.get(stored.tool)
    reached_handler = stored.world_changes or (stored.status == "ok" and not stored.injected)
    if handler is None or stored.mode != "mock" or not reached_handler:
        session.write(stored.world_changes)
        return [replace(stored, started_at=(now := time.time()), ended_at=now)]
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
        made = replace(made, injected=True, status=stored.status, result=stored.result)
    return [made, *session.events[position + 1 :]]


def _defaults(real_tool: Any) -> dict[str, Any]:
    """A handler may count on these for the arguments that the agent left out."""
    try:
        parameters = inspect.signature(real_tool).parameters.values()
    except (TypeError, ValueError):
        return {}
    return {each.name: each.default for each in parameters if each.default is not each.empty}
