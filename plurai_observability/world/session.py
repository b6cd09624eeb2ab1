"""The mock engine: answers one scenario's tool calls from its world, and records them."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

from plurai_observability.records.events import FaultEvent, ToolEvent
from plurai_observability.records.scenarios import Changes, Injection, Rows
from plurai_observability.records.values import clean, clean_text
from plurai_observability.world.faults import (
    HarnessFault,
    already_counted,
    error_text,
    fault_from,
)
from plurai_observability.world.handlers import ToolCall, WrongArguments
from plurai_observability.world.recorded import RecordedAnswers
from plurai_observability.world.registry import Registry
from plurai_observability.world.responses import MockToolError, Response, failure, success
from plurai_observability.world.state import Row, WorldWriteError
from plurai_observability.world.waiting import Awaiting

UNFINISHED = "The call had not returned when the turn ended."

running_call: ContextVar[ToolEvent | None] = ContextVar("plurai_tool_call", default=None)


class WorldAccess(Protocol):
    """A world in this process, or behind a mock service."""

    def get_entity(self, entity_id: str) -> Row | None: ...
    def query(self, entity_type: str, **filters: Any) -> list[Row]: ...
    def apply(self, changes: Mapping[str, Mapping[str, Any] | None]) -> Changes: ...
    def snapshot(self) -> Rows: ...
    @property
    def entities(self) -> Mapping[str, Row]: ...


class Listener:
    """Hears of calls and faults as they happen, on whichever thread they happen."""

    def call_started(self, event: ToolEvent, delay: float) -> None: ...
    def call_ended(self, event: ToolEvent) -> None: ...
    def fault(self, fault: FaultEvent) -> None: ...


@dataclass(kw_only=True, eq=False)
class Session:
    id: str
    world: WorldAccess
    registry: Registry
    agent_context: dict[str, Any] = field(default_factory=dict)
    now: str | None = None
    injections: Sequence[Injection] = ()
    recorded: RecordedAnswers = field(default_factory=RecordedAnswers)
    listener: Listener = field(default_factory=Listener)
    model: Callable[[ToolCall], Response] | None = None
    """Answers the tools whose mode is `model`. Only a trial has one."""
    turn: int = 1
    events: list[ToolEvent] = field(default_factory=list)
    faults: list[FaultEvent] = field(default_factory=list)
    _calls: Counter[str] = field(default_factory=Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def report(self, fault: FaultEvent) -> None:
        self.faults.append(fault)
        self.listener.fault(fault)

    def write(self, changes: Mapping[str, Mapping[str, Any] | None]) -> Changes:
        """Applies `changes`, and credits them to the tool call that is running."""
        try:
            made = self.world.apply(changes)
        except WorldWriteError as error:
            raise HarnessFault(f"The world refused a write. {error}") from None
        self._credit(made)
        return made

    def record(self, event: ToolEvent) -> None:
        """Takes a call that another process has already answered."""
        event.turn = self.turn
        self._start(event, 0.0)
        self._end(event)

    async def call(
        self, call: ToolCall, wait: Awaiting, real: Callable[[], Any] | None = None
    ) -> Response:
        """Answers from the tool's handler or, when it is given, from `real`.

        A framework's control flow, a cancellation and whatever `real` raises pass through.
        """
        injections = self._injections_for(call.tool)
        delay = sum(injection.delay or 0.0 for injection in injections) if injections else 0.0
        event = ToolEvent(
            turn=self.turn,
            tool=clean_text(call.tool),
            args=clean(call.args),
            call_id=clean_text(call.call_id),
            result=UNFINISHED,
            status="error",
            mode=call.mode,
            injected=bool(injections),
            started_at=time.time(),
        )
        self._start(event, delay)
        running = running_call.set(event)
        try:
            response = await _inject(injections, "before", wait) if injections else None
            if response is None:
                answer = self._observed(call, wait, real) if real else self._mocked(call, wait)
                response = await answer
            if injections:
                response = await _inject(injections, "after", wait) or response
        except BaseException as error:
            if is_control_flow(error):
                event.status, event.result = "interrupted", None
            else:
                event.result = error_text(error)
            raise
        else:
            if response["status"] == "success":
                event.status = "ok"
            event.result = clean(response.get("content", response.get("error_message")))
            return response
        finally:
            running_call.reset(running)
            event.ended_at = time.time()
            self._end(event)

    def _start(self, event: ToolEvent, delay: float) -> None:
        self.events.append(event)
        self.listener.call_started(event, delay)

    def _end(self, event: ToolEvent) -> None:
        self.listener.call_ended(event)

    def _credit(self, made: Changes) -> None:
        if (event := running_call.get()) is not None:
            for entity_id, fields in clean(made).items():
                earlier = event.world_changes.get(entity_id) or {}
                event.world_changes[entity_id] = fields and earlier | fields

    def _injections_for(self, tool: str) -> list[Injection]:
        if not self.injections:
            return []
        with self._lock:
            self._calls[tool] += 1
            number = self._calls[tool]
        return [i for i in self.injections if i.tool == tool and i.call in (None, number)]

    async def _mocked(self, call: ToolCall, wait: Awaiting) -> Response:
        if call.mistake:
            return failure(call.mistake)
        if call.mode == "model":
            return await self._played(call, wait)
        handler = self.registry.handlers.get(call.tool)
        if handler is None:
            return self.recorded.answer(call) or self._without_handler(call)
        try:
            value = await wait.value(handler.function(**handler.bind(call)))
            return success(handler.checked(value))
        except (WrongArguments, MockToolError) as error:
            return failure(str(error))
        except (Exception, SystemExit) as error:
            return self._broken(f"The mock of {call.tool}", error)

    async def _played(self, call: ToolCall, wait: Awaiting) -> Response:
        model = self.model
        if model is None:
            return self._without_handler(call)
        try:
            return await wait.blocking(lambda: model(call))
        except HarnessFault as error:
            return self._broken(call.tool, error)

    async def _observed(self, call: ToolCall, wait: Awaiting, real: Callable[[], Any]) -> Response:
        value = await wait.value(real())
        if call.mode == "observe" and (observer := self.registry.observers.get(call.tool)):
            try:
                await wait.value(observer(call, value))
            except Exception as error:
                # The real tool has run, so the agent still gets its value.
                self._broken(f"The observer of {call.tool}", error)
        return success(value)

    def _without_handler(self, call: ToolCall) -> Response:
        refusal = HarnessFault(
            f"The mocked tool {call.tool} was called, and nothing answers it. Register a handler "
            f'with @plurai.mock("{call.tool}"), or give the tool the mode "real".'
        )
        return self._broken(call.tool, refusal)

    def _broken(self, what: str, error: BaseException) -> Response:
        if is_control_flow(error):
            raise error
        if isinstance(error, HarnessFault):
            if not already_counted(error):
                self.report(fault_from(error, "harness", str(error)))
            return failure(str(error), "refused")
        message = f"{what} is broken: {error_text(error)}"
        self.report(fault_from(error, "harness", message))
        return failure(message, "handler_error")


def is_control_flow(error: BaseException) -> bool:
    """LangGraph pauses and hands over by raising these."""
    return any(kind.__name__ == "GraphBubbleUp" for kind in type(error).__mro__)


async def _inject(injections: Sequence[Injection], when: str, wait: Awaiting) -> Response | None:
    response = None
    for injection in injections:
        if injection.when != when:
            continue
        if injection.delay:
            await wait.sleep(injection.delay)
        if injection.error is not None:
            response = failure(injection.error)
        elif injection.replaces_result:
            response = success(clean(injection.result))
    return response
