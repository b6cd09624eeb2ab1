"""The mock engine: answers one scenario's tool calls from its world, and records them."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

from plurai_observability.mocks.errors import (
    MockToolError,
    Response,
    error_text,
    failure,
    fault_from,
    format_stack,
    success,
)
from plurai_observability.mocks.handlers import MockCall, WrongArguments
from plurai_observability.mocks.injection import Injector, exception_for, has_args
from plurai_observability.mocks.integration import classify, current_agent
from plurai_observability.mocks.registry import Registry
from plurai_observability.mocks.varying import without_varying
from plurai_observability.mocks.waiting import Awaiting, OneAtATime
from plurai_observability.mocks.world import Row, WorldWriteError
from plurai_observability.records.events import FaultEvent, ToolEvent
from plurai_observability.records.scenarios import Changes, Injection, Rows
from plurai_observability.records.trials import stable_id
from plurai_observability.util.json import escape_surrogates, to_jsonable, to_text


class ActiveSession:
    """Says which session the running code belongs to."""

    def __init__(self) -> None:
        self.in_context: ContextVar[Session | None] = ContextVar("plurai_session", default=None)
        self.in_process: Session | None = None
        """A child's trial. It is no context variable, since new threads would not inherit one."""

    def session(self) -> "Session | None":
        return self.in_context.get() or self.in_process

    def require_session(self) -> "Session":
        found = self.session()
        if found is None:
            raise RuntimeError(
                "No simulation session is active. Use mocks and the world from a hook, not while "
                "simulate.py is imported; outside a run, call plurai.configure() and "
                "plurai.start_session() first."
            )
        return found


active = ActiveSession()


class RecordedAnswers:
    """Answers that match one call are given in order, and the last of them repeats."""

    def __init__(self, answers: Sequence[Mapping[str, Any]] = ()) -> None:
        self._answers = list(answers)

    def answer(self, call: MockCall) -> Response | None:
        """An answer matches when the call has each of its `args`."""
        if not self._answers:
            return None
        args = to_jsonable(call.args)
        matching = [
            answer
            for answer in self._answers
            if answer["tool"] == call.tool and has_args(answer.get("args"), args)
        ]
        if not matching:
            return None
        first = matching[0]
        if any(later.get("args") == first.get("args") for later in matching[1:]):
            self._answers.remove(first)
        return (
            failure(first["error"])
            if "error" in first
            else success(to_jsonable(first.get("result")))
        )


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
    injector: Injector = field(default_factory=Injector)
    recorded: RecordedAnswers = field(default_factory=RecordedAnswers)
    listener: Listener = field(default_factory=Listener)
    model: Callable[[MockCall], Response] | None = None
    """Answers the tools whose mode is `model`. Only a trial has one."""
    resume_seed: list[dict[str, Any]] | None = None
    seed: str = ""
    """Decides the ids that `next_uuid` gives. Only a trial has one."""
    turn: int = 1
    events: list[ToolEvent] = field(default_factory=list)
    faults: list[FaultEvent] = field(default_factory=list)
    _uuids: Counter[str] = field(default_factory=Counter)
    _handlers: OneAtATime = field(default_factory=OneAtATime)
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

    def next_uuid(self) -> str:
        """It depends on the running call, so parallel calls get the same ids in whatever order."""
        import uuid

        running = running_call.get()
        call = to_text(running and [running.tool, running.args])
        source, _ = without_varying(call, self.id, self.registry.config.cache.ignore)
        with self._lock:
            self._uuids[source] += 1
            return str(uuid.UUID(stable_id(self.seed, source, self._uuids[source]), version=4))

    def record(self, event: ToolEvent) -> None:
        """Takes a call that another process has already answered."""
        event.turn = self.turn
        self._start(event, 0.0)
        self._end(event)

    async def call(
        self, call: MockCall, wait: Awaiting, real: Callable[[], Any] | None = None
    ) -> Response:
        """Answers from the tool's handler or, when it is given, from `real`.

        A framework's control flow, a cancellation and whatever `real` raises pass through.
        """
        args = to_jsonable(call.args)
        injections = self.injector.for_tool_call(call.tool, args)
        delay = sum(injection.delay or 0.0 for injection in injections) if injections else 0.0
        event = ToolEvent(
            turn=self.turn,
            tool=escape_surrogates(call.tool),
            args=args,
            call_id=escape_surrogates(call.call_id),
            result=UNFINISHED,
            status="error",
            mode=call.mode,
            injected=bool(injections),
            agent=current_agent(),
            started_at=time.time(),
        )
        self._start(event, delay)
        running = running_call.set(event)
        try:
            response = await _inject(injections, "before", wait) if injections else None
            if response is None:
                if real:
                    response = await self._observed(call, wait, real)
                else:
                    response = await self._handlers.run(lambda: self._mocked(call, wait), wait)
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
            event.result = to_jsonable(response.get("content", response.get("error_message")))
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
            for entity_id, fields in to_jsonable(made).items():
                earlier = event.world_changes.get(entity_id) or {}
                event.world_changes[entity_id] = fields and earlier | fields

    async def _mocked(self, call: MockCall, wait: Awaiting) -> Response:
        if call.mistake:
            return _rejection(call.mistake)
        if call.mode == "model":
            return await self._played(call, wait)
        handler = self.registry.handlers.get(call.tool)
        if handler is None:
            return self.recorded.answer(call) or self._without_handler(call)
        try:
            value = await wait.value(handler.function(**handler.bind(call)))
            return success(handler.checked(value))
        except WrongArguments as error:
            return _rejection(str(error))
        except MockToolError as error:
            return failure(str(error))
        except (Exception, SystemExit) as error:
            if isinstance(error, Exception) and classify(error) == "tool_error":
                return RaisedFailure(error)
            return self._broken(f"The mock of {call.tool}", error)

    async def _played(self, call: MockCall, wait: Awaiting) -> Response:
        model = self.model
        if model is None:
            return self._without_handler(call)
        try:
            return await wait.blocking(lambda: model(call))
        except HarnessFault as error:
            return self._broken(call.tool, error)

    async def _observed(self, call: MockCall, wait: Awaiting, real: Callable[[], Any]) -> Response:
        value = await wait.value(real())
        if call.mode == "observe" and (observer := self.registry.observers.get(call.tool)):
            try:
                await self._handlers.run(lambda: wait.value(observer(call, value)), wait)
            except Exception as error:
                # The real tool has run, so the agent still gets its value.
                self._broken(f"The observer of {call.tool}", error)
        return success(value)

    def _without_handler(self, call: MockCall) -> Response:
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


class RaisedFailure(dict[str, Any]):
    """The response for an injected `raises`. A caller in another process gets only its text."""

    def __init__(self, exception: Exception) -> None:
        super().__init__(failure(error_text(exception)))
        self.exception = exception


def _rejection(message: str) -> Response:
    if (event := running_call.get()) is not None:
        event.rejected = True
    return failure(message)


def is_control_flow(error: BaseException) -> bool:
    """Whether a framework raised it to pause or to hand over, so that it is no failure."""
    return classify(error) == "pause"


async def _inject(injections: Sequence[Injection], when: str, wait: Awaiting) -> Response | None:
    response: Response | None = None
    for injection in injections:
        if injection.when != when:
            continue
        if injection.delay:
            await wait.sleep(injection.delay)
        if injection.raises:
            response = RaisedFailure(exception_for(injection))
        elif injection.error is not None:
            response = failure(injection.error)
        elif injection.replaces_result:
            response = success(to_jsonable(injection.result))
    return response


class HarnessFault(Exception):
    """The harness itself refuses, so the trial is `not_valid` and not scored against the agent.

    It counts from the moment it is constructed, even if the agent catches it.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self._counted_by = active.session()
        if self._counted_by is not None:
            fault = FaultEvent(
                owner="harness",
                message=escape_surrogates(Exception.__str__(self)) or type(self).__name__,
                error_type=type(self).__name__,
                traceback=format_stack(sys._getframe(1)),
                at=time.time(),
            )
            self._counted_by.report(fault)

    def __reduce__(self) -> tuple[type["HarnessFault"], tuple[object, ...]]:
        # A session cannot be copied or pickled.
        return type(self), self.args


def already_counted(error: BaseException) -> bool:
    """False for a HarnessFault that was made outside this trial, at import say."""
    counted_by = getattr(error, "_counted_by", None) if isinstance(error, HarnessFault) else None
    return counted_by is not None and counted_by is active.session()
