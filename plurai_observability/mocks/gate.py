"""The tool gate: decides, before a tool's real body runs, whether it may.

A mocked tool goes to its mock, whichever way it is reached. A tool that the bench does not name is
stopped, unless `unlisted_tools` lets it run. The gate gets its chance in one of three places:

- where a framework dispatches a tool, through that framework's integration;
- in the user's own function, which is found by the tool's name and diverted;
- failing both, in the model's answer, which then never reaches the agent.
"""

import inspect
import re
import time
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from types import FunctionType
from typing import Any

from plurai_observability.mocks.errors import Failure
from plurai_observability.mocks.integration import in_use
from plurai_observability.mocks.real_bodies import (
    divert,
    find_functions,
    is_diverted,
    is_method,
    real_body,
)
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.routes import Route, call_id, unwrapped
from plurai_observability.mocks.session import HarnessFault, active, running_call
from plurai_observability.records.config import ToolMode
from plurai_observability.records.events import ToolEvent
from plurai_observability.util.json import to_jsonable
from plurai_observability.util.on_import import after_each_import

_HAND_OFF = re.compile(r"(transfer|hand_?off)_(back_)?to_(?!.*(human|operator|staff|live_))")
_OUTPUT_TOOL = re.compile(r"final_(result|answer|output)(_\w+)?|set_model_response|json_tool_call")

service_has_mocks: ContextVar[Callable[[], bool] | None] = ContextVar(
    "plurai_service_has_mocks", default=None
)
"""Set during a model call that a service made. It tells whether that has connected to the mocks."""


class ToolGate:
    """It is closed outside a child, so that a program which only uses mocks is left as it is."""

    def __init__(self) -> None:
        self.is_own: Callable[[str], bool] | None = None
        """Whether a file is the user's own. It is set in a child, and only there."""
        self.in_turn = False
        """Hooks that set a trial up are the harness's, and may call what they like."""
        self.served_outside = False
        """Another process may reach the mocks, so a tool needs no route in this one."""
        self.decided_elsewhere = False
        """The agent runs in a program of its own, whose tools an integration confines."""
        self.made_up: set[str] = set()
        """The tools that a model has asked for in this trial without being offered them."""
        self._found: set[str] = set()
        self._let_through: set[str] = set()
        self._outputs: set[str] = set()
        self._routed_by_hand: dict[FunctionType, str] = {}
        self._descriptions: dict[str, str] = {}

    def mode_now(self, tool: str, args: dict[str, Any]) -> ToolMode | None:
        """For a call that no route of the harness's has taken. None runs it unrecorded.

        Raises HarnessFault for a tool that must not run.
        """
        running = running_call.get()
        if running is not None and running.tool == tool:
            # The mock's own handler is calling, or the call has been let through already.
            return None
        if registry.is_mocked(tool):
            return registry.mode_of(tool)
        if not self.in_turn or _in_a_handler():
            return None
        if self.stops(tool):
            raise self._stop(tool, args)
        return registry.mode_of(tool) if tool in registry.known_tools() else "real"

    def stops(self, tool: str) -> bool:
        known = registry.known_tools()
        if tool in known or self.decided_elsewhere:
            return False
        if (policy := registry.config.unlisted_tools) is not None:
            return policy == "stop"
        return any(map(registry.is_mocked, known))

    def guard(
        self,
        tool: str,
        function: object,
        failure: Failure | None = None,
        is_argument: Callable[[str], bool] = Route.is_argument,
    ) -> None:
        """Diverts a function that the harness has named, for references that miss its stand-in."""
        registry.real_tools.setdefault(tool, function)
        function = unwrapped(getattr(function, "__func__", function))  # type: ignore[arg-type]
        if self.is_own is None or type(function) is not FunctionType:
            return
        self._routed_by_hand[function] = tool
        self._found.add(tool)
        divert(
            function,
            Route(
                tool=tool,
                mode="mock",
                failure=failure,
                decide=self.mode_now,
                is_argument=is_argument,
            ).wrap,
        )
        if (handler := registry.handlers.get(tool)) and handler.function is function:
            # The function is its own mock, so the mock engine has no need of the diversion.
            handler.function = real_body(function)

    def is_routed_by_hand(self, function: object) -> bool:
        return type(function) is FunctionType and function in self._routed_by_hand

    def has_routed_function(self, tool: str) -> bool:
        return tool in self._routed_by_hand.values()

    def guard_the_rest(self) -> None:
        """Finds the functions of the tools that the harness names and has not routed."""
        if self._search(self._unrouted()) and self.is_own is not None:
            # The agent may import its tools only when its first turn begins.
            after_each_import(self.is_own, lambda: self._search(self._unrouted()))

    def model_asks_for(
        self, tool: str, offered: Sequence[dict[str, Any]], forced_tool: str | None
    ) -> bool:
        """Whether the agent may be told. Otherwise the fault has been reported."""
        definition = next((each for each in offered if each["name"] == tool), None)
        if definition is None:
            self.made_up.add(tool)
            return True
        if tool in self._let_through:
            return True
        self._descriptions[tool] = str(definition.get("description") or "")
        # A service's tools run in its own process, where no function of this one stands guard.
        has_mocks = service_has_mocks.get()
        if not has_mocks and _framework_gates(tool):
            self._guard_inner_functions(tool)
            return True
        if registry.is_mocked(tool):
            if has_mocks and not has_mocks():
                HarnessFault(_not_connected(tool))
                return False
            if not self._is_reachable(tool) and self._search([tool]):
                HarnessFault(_not_routed([tool], f"The model asked for the mocked tool {tool!r}"))
                return False
            return True
        parameters = (definition.get("parameters") or {}).get("properties") or ()
        if not self.is_hand_off(tool, parameters):
            if not has_mocks and (tool in self._found or not self._search([tool])):
                return True
            if tool == forced_tool or _OUTPUT_TOOL.fullmatch(tool):
                self._outputs.add(tool)
            elif self.stops(tool):
                self._stop(tool, {})
                return False
        self._let_through.add(tool)
        return True

    def is_hand_off(self, tool: str, parameters: Collection[str]) -> bool:
        """It is named like one, takes nothing but an agent, and its code or its words agree."""
        if not (_HAND_OFF.match(tool) and set(parameters) <= {"agent_name"}):
            return False
        from plurai_observability.mocks.hand_offs import is_confirmed

        is_own = None if service_has_mocks.get() else self.is_own
        functions = find_functions([tool], is_own, ())[tool] if is_own else []
        return is_confirmed(tool, functions, self._descriptions.get(tool))

    def is_gated_by_a_framework(self, tool: str) -> bool:
        return _framework_gates(tool)

    def may_run_unseen(self, tool: str) -> bool:
        """False for an output tool, and for one whose every call would have passed the gate."""
        return not (tool in self._outputs or tool in self._found or _framework_gates(tool))

    def ran_unseen(self, tool: str, args: dict[str, Any]) -> str | None:
        """The fault, if any, in a call that shows only in the agent's own report of its result."""
        if not self.stops(tool) or tool in self._let_through or _framework_gates(tool):
            return None
        if self.is_hand_off(tool, args) or _OUTPUT_TOOL.fullmatch(tool):
            return None
        return (
            f"The tool {tool!r}, which the bench does not name, has run where it could not be "
            f"stopped. {_how_to_list(tool)}"
        )

    def unreachable_mocks(self) -> str | None:
        """The fault, if any, of a trial in which no model call showed what the agent wanted."""
        mocked = sorted(filter(registry.is_mocked, registry.known_tools()))
        lost = [tool for tool in mocked if not self._is_reachable(tool)]
        if len(lost) < len(mocked):
            lost = [
                tool for tool in lost if tool in registry.unreached and tool in registry.handlers
            ]
        return _not_routed(lost, f"The bench mocks {', '.join(lost)}") if lost else None

    def _is_reachable(self, tool: str) -> bool:
        configured = registry.config.tools.get(tool)
        return bool(
            self.served_outside
            or self.decided_elsewhere
            or tool in self._found
            or (tool in registry.routed and tool not in registry.unreached)
            or (configured and configured.code)
            or _framework_gates(tool)
        )

    def _unrouted(self) -> list[str]:
        routed = registry.routed.keys() - registry.unreached
        return sorted(registry.known_tools() - routed - self._found)

    def _search(self, tools: Collection[str]) -> list[str]:
        """Diverts the user's functions that have these names. Returns the names with none."""
        if not tools or self.is_own is None:
            return list(tools)
        callbacks = [*registry.handlers.values(), *(o.handler for o in registry.observers.values())]
        harness_own = {inspect.unwrap(each.function) for each in callbacks}
        for tool, functions in find_functions(tools, self.is_own, harness_own).items():
            for function in functions:
                if not (inspect.unwrap(function) in harness_own or is_diverted(function)):
                    self._found.add(tool)
                    registry.real_tools.setdefault(tool, function)
                    decide = self._unless_routed if is_method(function) else self.mode_now
                    divert(function, Route(tool=tool, mode="mock", decide=decide).wrap)
        return [tool for tool in tools if tool not in self._found]

    def _unless_routed(self, tool: str, args: dict[str, Any]) -> ToolMode | None:
        """A method's name is weak evidence, which yields once the harness has routed the tool.

        In a handler it is taken for a method of the harness's own store.
        """
        is_routed = tool in registry.routed and tool not in registry.unreached
        return None if is_routed or _in_a_handler() else self.mode_now(tool, args)

    def _guard_inner_functions(self, tool: str) -> None:
        """A loop of the user's own may call a tool object's function, and skip its framework."""
        for name in ("func", "coroutine"):
            function = unwrapped(getattr(registry.real_tools.get(tool), name, None))  # type: ignore[arg-type]
            if self.is_own is None or type(function) is not FunctionType or is_diverted(function):
                continue
            if self.is_own(function.__code__.co_filename) or hasattr(function, "__wrapped__"):
                route = Route(tool=tool, mode="mock", decide=self._unless_dispatched)
                divert(function, route.wrap)

    def _unless_dispatched(self, tool: str, args: dict[str, Any]) -> ToolMode | None:
        """A call that a framework dispatches has been decided there."""
        if call_id.get() or (self.is_hand_off(tool, args) and not registry.is_mocked(tool)):
            return None
        return self.mode_now(tool, args)

    def _stop(self, tool: str, args: dict[str, Any]) -> HarnessFault:
        session, now = active.require_session(), time.time()
        reason = "The bench does not name this tool."
        session.record(
            ToolEvent(
                turn=session.turn,
                tool=to_jsonable(tool),
                args=to_jsonable(args),
                result=reason,
                status="denied",
                refusal={"by": "harness", "reason": reason},
                started_at=now,
                ended_at=now,
            )
        )
        return HarnessFault(
            f"The agent called the tool {tool!r}, which the bench does not name, so it was "
            f"stopped before it ran. {_how_to_list(tool)}"
        )


tool_gate = ToolGate()
is_hand_off = tool_gate.is_hand_off


def _in_a_handler() -> bool:
    running = running_call.get()
    return running is not None and running.mode == "mock"


def _framework_gates(tool: str) -> bool:
    return any(each.gates_tool(tool) for each in in_use())


def _how_to_list(tool: str) -> str:
    return (
        f'Mock it with @plurai.mock("{tool}"), or let it run by adding this line under tools: in '
        f"plurai.config.yaml: {tool}: {{mode: real}}"
    )


def _not_connected(tool: str) -> str:
    return (
        f"The model asked for the mocked tool {tool!r}, and the service has not connected to the "
        "mocks, so it was stopped before its own tool could run. Have the service take its tools "
        "from the MCP server whose address is in PLURAI_MCP_URL."
    )


def _not_routed(tools: list[str], opening: str) -> str:
    return (
        f"{opening}, and nothing sends such calls to a mock. No function or tool of the agent's "
        "has that name. Correct the name, or route the tool yourself, as in: "
        f'plurai.apply_mocks(tools, {{"{tools[0]}": "mock"}})'
    )
