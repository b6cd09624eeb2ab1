"""A live conversation and its turns. This code runs on the application's threads."""

import itertools
import math
import os
import threading
import time
import traceback
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self

from plurai_observability.mocks.integration import classify
from plurai_observability.recorder.background import BackgroundDelivery
from plurai_observability.recorder.problems import ProblemLog
from plurai_observability.recorder.writer import Scoring
from plurai_observability.records.events import AgentSpan, Event, FaultEvent, ModelCall, TurnEvent
from plurai_observability.records.metrics import RollupMetric
from plurai_observability.records.trials import TrialResult, TrialStart
from plurai_observability.util.json import describe, to_jsonable, to_text
from plurai_observability.watcher.calls import CallLog, WatchedCall

_CREDENTIAL_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")

current: ContextVar["Turn | Conversation | None"] = ContextVar("plurai_recording", default=None)
"""The innermost `with` block of this thread or task.

A block puts back the earlier value with `set`. A token would raise if the block ends in another
context than it began in, as the generators of web frameworks do. An abandoned generator may even
be closed in another user's context, so a block puts nothing back unless it is the current one.
"""

started_thread: ContextVar["Turn | None"] = ContextVar("plurai_started_thread", default=None)
"""The turn that started this thread. A thread that outlives it may go on to serve other users."""


class _CallLogThatNotesKeys(CallLog):
    """No header is recorded, but a provider's error may quote a key that no variable holds."""

    def __init__(self, delivery: BackgroundDelivery) -> None:
        super().__init__()
        self._delivery = delivery

    def call_started(self, call: WatchedCall, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            # A signature, such as AWS's, has more words, and gives no key away.
            if name.lower() in _CREDENTIAL_HEADERS and 0 < len(words := str(value).split()) <= 2:
                self._delivery.note_key(words[-1])


class Conversation:
    """One trace. It is open from `Recorder.conversation` until its block ends or `close` is called.

    Each turn and tool call is stored as it ends, so a kill loses only what was under way.
    """

    def __init__(
        self,
        delivery: BackgroundDelivery | None,
        name: str,
        thread_id: object,
        user_id: object,
        tags: Iterable[str],
        agent_version: str | None,
    ) -> None:
        self.trace_id = ""
        """The trace's id, in 32 hex digits. Empty when nothing is being recorded."""
        self._delivery: BackgroundDelivery | None = None
        """None once the conversation has ended, or if it is not being recorded."""
        self._has_ended = False
        self._outer: Turn | Conversation | None = None
        if delivery is None:
            return
        self._problems: ProblemLog = delivery.problems
        self._late_delivery = delivery
        try:
            start = TrialStart(
                run_id="",
                set_id="",
                scenario_id=_text(name),
                trace_id=os.urandom(16).hex(),
                thread_id=_text(thread_id),
                user_id=_text(user_id) or None,
                tags=[_text(tag) for tag in ([tags] if isinstance(tags, str) else tags or ())],
                agent_version=_text(agent_version) or None,
                started_at=time.time(),
                live=True,
            )
            self._begin(delivery, start)
        except Exception:
            self._problems.exception("A conversation could not be recorded.")

    def __enter__(self) -> Self:
        self._outer = current.get()
        current.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        block = current.get()
        if self is (block._conversation if isinstance(block, Turn) else block):
            current.set(self._outer)
        self._outer = None
        self._end(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.__exit__(kind, error, trace)

    def __del__(self) -> None:
        """One that was never closed would otherwise wait until the process ends."""
        if self._delivery and self._process == os.getpid():
            result = TrialResult(status="not_measured", ended_at=0.0)
            self._delivery.put_at_once(self.trace_id, result)

    def turn(self, user: object = None) -> "Turn":
        """A block for one exchange. Set its `reply` to what the agent answered."""
        return Turn(self, user)

    def score(self, name: str, value: float | bool, comment: str = "") -> None:
        """Scores the conversation. A later score of that name replaces it.

        Once the conversation has been sent, a score becomes a trace of its own in the same thread.
        """
        if not self.trace_id:
            return
        try:
            number = float(value)
        except Exception:
            number = math.nan
        if not math.isfinite(number):
            self._problems.error(
                "The score %s is not recorded. Give a number or a bool.", _text(name)
            )
            return
        label = ("pass" if value else "fail") if isinstance(value, bool) else ""
        score = RollupMetric(_text(name), number, _text(comment), label)
        if self._process != os.getpid():
            # A forked child's copy of the scores lacks those that the parent has given since.
            self._late_delivery.put(self.trace_id, Scoring(self._start, score, [], time.time()))
            return
        with self._scoring:
            self._scores[score.key] = score
            scoring = Scoring(self._start, score, list(self._scores.values()), time.time())
            self._late_delivery.put(self.trace_id, scoring)

    def close(self) -> None:
        """Ends a conversation that is not in a `with` block."""
        self._end(None)

    def _begin(self, delivery: BackgroundDelivery, start: TrialStart) -> None:
        self._start = start
        self._process = os.getpid()
        self._indexes = itertools.count(1)
        self._open_turns: set[int] = set()
        self._scores: dict[str, RollupMetric] = {}
        self._scoring = threading.RLock()
        self._calls = _CallLogThatNotesKeys(delivery)
        self._last_fault: tuple[int, str] | None = None
        if delivery.begin(start):
            self.trace_id, self._delivery = start.trace_id, delivery

    def _begin_turn(self) -> int:
        if self._delivery and self._process != os.getpid():
            # The parent still owns the trace, so a forked child starts another in the same thread.
            start = replace(self._start, trace_id=os.urandom(16).hex(), started_at=time.time())
            self._begin(self._delivery, start)
        self._open_turns.add(index := next(self._indexes))
        return index

    def _end_turn(self, index: int) -> list[ModelCall]:
        """Where turns overlap, the last to end takes the calls, so that none is cut off."""
        self._open_turns.discard(index)
        return [] if self._open_turns else self._calls.take()

    def _put(self, record: Event | TrialResult) -> None:
        if delivery := self._delivery:
            delivery.put(self.trace_id, record)

    def _fault(self, error: BaseException, turn: int | None) -> str:
        """Records an exception once, however many blocks it leaves. Returns its message."""
        message = error_text(error)
        if self._last_fault != (id(error), message):
            self._last_fault = (id(error), message)
            fault = FaultEvent(
                owner="agent",
                message=message,
                turn=turn,
                error_type=type(error).__name__,
                traceback=_text("".join(traceback.format_exception(error))),
                at=time.time(),
            )
            self._put(fault)
        return message

    def _end(self, error: BaseException | None) -> None:
        if self._delivery is None:
            return
        result = TrialResult(status="not_measured", ended_at=time.time())
        try:
            if error is not None and is_failure(error):
                result.status, result.reason = "agent_raised", self._fault(error, None)
        except Exception:
            self._problems.exception("An exception could not be recorded.")
        if self._process == os.getpid():
            self._put(result)
        self._delivery, self._has_ended = None, True


class Turn:
    """One exchange. Model calls, recorded tools and OpenTelemetry spans within it belong to it."""

    def __init__(self, conversation: Conversation, user: object) -> None:
        self.reply: object = None
        """What the agent answered: text, or any data."""
        self._conversation = conversation
        self._user = user
        self._event: TurnEvent | None = None
        """Set while the turn is being recorded."""
        self._index = 0
        self._outer: Turn | Conversation | None = None

    def __enter__(self) -> Self:
        self._outer = current.get()
        current.set(self)
        if self._conversation._delivery:
            try:
                self._index = self._conversation._begin_turn()
                event = self._event = TurnEvent(index=self._index, started_at=time.time())
                event.user, event.inputs = _text_or_map(self._user)
            except Exception:
                self._conversation._problems.exception("A turn could not be recorded.")
        elif self._conversation._has_ended:
            self._conversation._problems.error(
                "A turn began after its conversation ended, and is not recorded."
            )
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if current.get() is self:
            current.set(self._outer)
        event, self._event, self._outer = self._event, None, None
        if event is None:
            return
        conversation = self._conversation
        try:
            event.ended_at = time.time()
            event.reply, event.output = _text_or_map(self.reply)
            event.model_calls = conversation._end_turn(self._index)
            # A copy, since a span that outlives the turn is still added to the list.
            event.spans = sorted(event.spans, key=lambda span: span.started_at)
            conversation._put(event)
            if error is not None and is_failure(error):
                conversation._fault(error, self._index)
        except Exception:
            self._conversation._problems.exception("A turn could not be recorded.")

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.__exit__(kind, error, trace)


def find_call_log() -> CallLog | None:
    """Where the model watcher records a request that this thread or task makes now."""
    turn = current.get()
    if isinstance(turn, Turn) and turn._event and turn._conversation._delivery:
        return turn._conversation._calls
    return None


def find_span_list() -> list[AgentSpan] | None:
    """Where an OpenTelemetry span that this thread or task starts now is added when it ends."""
    turn = current.get()
    event = turn._event if isinstance(turn, Turn) else None
    return event.spans if event else None


def is_failure(error: BaseException) -> bool:
    """False for what only steers control: a closed generator, a clean exit, a framework's pause."""
    if isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code):
        return False
    return classify(error) != "pause"


def error_text(error: BaseException) -> str:
    return f"{type(error).__name__}: {_text(error)}".removesuffix(": ")


def _text(value: object) -> str:
    try:
        return "" if value is None else str(to_jsonable(str(value)))
    except Exception:
        return describe(value)


def _text_or_map(value: object) -> tuple[str, dict[str, Any] | None]:
    """A copy of a message, which the application may change later, as text or else as a map."""
    data = to_jsonable("" if value is None else value)
    return ("", data) if isinstance(data, dict) else (to_text(data), None)
