"""One model call from its request to its end, and the log of a conversation's calls."""

import importlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from plurai_observability.records.events import Message, ModelCall
from plurai_observability.records.prompts import PromptPacker
from plurai_observability.util.json import dumps, escape_surrogates, loads, to_jsonable
from plurai_observability.util.on_import import after_import

if TYPE_CHECKING:
    from plurai_observability.wire import Answer, Request, WireFormat

IMPORT_CACHE_VARIABLE = "PLURAI_IMPORT_CACHE"
"""Gives a child the cache's mode and, after a space, the folder for calls outside any trial."""

# The module that each client keeps its classes in, and the module of ours that hooks it.
_CLIENTS = {
    "httpx": "httpx_hook",
    "httpx2": "httpx_hook",
    "aiohttp": "aiohttp_hook",
    "urllib3": "urllib3_hook",
}
# An agent that cancels a call sooner than this has changed its mind, as a guardrail does.
_PATIENCE_SECONDS = 0.25
_PAST_THE_RECORDING = (
    "--cache replay has only the start of an answer, since the recorded agent stopped reading it. "
    "Record again with --cache record, or with auto."
)
_CREDENTIAL_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")
_TOOL_NAME = b'"name"'
# These are listed, because a request's other fields may be large or hold a credential.
_PARAMETERS = frozenset(
    {"temperature", "top_p", "topP", "top_k", "topK", "seed", "n", "stream"}
    | {"max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens"}
    | {"stop", "stop_sequences", "stopSequences", "frequency_penalty", "presence_penalty"}
    | {"tool_choice", "parallel_tool_calls", "response_format", "responseMimeType"}
    | {"reasoning", "reasoning_effort", "thinking", "thinkingConfig", "num_predict"}
)
_FROM_A_POLL = (
    *("output", "reasoning", "error", "error_owner", "ended_at"),
    *("input_tokens", "output_tokens", "cached_tokens"),
)
_NESTED_SETTINGS = ("generationConfig", "inferenceConfig", "options")

_finders: list[Callable[[], "CallLog | None"]] = []
_in_a_client: ContextVar[bool] = ContextVar("plurai_in_http_client", default=False)


class CallStopped(BaseException):
    """Keeps a model's answer from the agent. It is no Exception, so that no SDK retries it."""


@dataclass
class CannedAnswer:
    """An HTTP answer that the agent gets in place of the provider's."""

    status: int
    headers: dict[str, str]
    body: bytes
    cut_short: bool = False
    """A recorded stream that its agent left early. Reading past its end stops the call."""


def install(find_log: Callable[[], "CallLog | None"]) -> None:
    """Hooks the HTTP clients. `find_log` is asked, on the caller's thread, at each request."""
    if find_log in _finders:
        return
    _finders.append(find_log)
    if len(_finders) == 1:
        for client, hook in _CLIENTS.items():
            after_import(client, partial(_hook, hook))


def _hook(name: str, client: Any) -> None:
    try:
        importlib.import_module(f"{__package__}.{name}").hook(client)
    except Exception as error:
        _log(f"Model calls through this version of {client.__name__} cannot be recorded.", error)


def _log(message: str, error: Exception) -> None:
    # It is imported late, because its handlers for a fork and an exit would slow every child.
    import logging

    logging.getLogger("plurai").error(message, exc_info=error)


def begin(
    method: str, path: str, read_body: Callable[[], object], headers: Mapping[str, str] | None
) -> "WatchedCall | None":
    """What each client's hook asks first. None means that the request passes untouched."""
    is_poll = method.upper() == "GET" and "/responses/" in path
    if not (is_poll or method.upper() == "POST") or _in_a_client.get():
        return None
    log = next(filter(None, (find() for find in _finders)), None)
    if log is None:
        return None
    try:
        if is_poll:
            return log._begin_poll(path, headers or {})
        call = log._begin(path, read_body, headers or {})
        return call or log._begin_other(path, read_body, headers or {})
    except Exception as error:
        log.watching_failed(error)
        return None


def credentials_in(headers: Mapping[str, str]) -> list[str]:
    given = (str(v) for name, v in headers.items() if name.lower() in _CREDENTIAL_HEADERS)
    # A signature, such as AWS's, differs for each request and gives no key away.
    return [words[-1] for value in given if 0 < len(words := value.split()) <= 2]


@contextmanager
def sending(call: "WatchedCall") -> Iterator[None]:
    """Around the client's own work. A client built on another is then seen only once."""
    token = _in_a_client.set(True)
    try:
        yield
    except BaseException as error:
        call.fail(error)
        raise
    finally:
        _in_a_client.reset(token)


@contextmanager
def unwatched() -> Iterator[None]:
    """Around a request of our own, which may look like a model call."""
    token = _in_a_client.set(True)
    try:
        yield
    finally:
        _in_a_client.reset(token)


@dataclass(eq=False)
class WatchedCall:
    """A call is open until the first of `finish`, `close` and `fail`; later ones do nothing.

    A client's hook calls `respond` when the status arrives, then `feed` with each piece of the
    decoded body before the agent gets it. Only `feed` and `finish` raise, and only CallStopped.
    """

    log: "CallLog"
    format: "WireFormat"
    path: str
    body: dict[str, Any]
    request: "Request"
    prompt: list[int]
    """The prompt, as positions in the log's `messages`."""
    record: ModelCall
    is_listed: bool = True
    """False for a poll, or a request such as for embeddings, which a turn does not list."""
    polls_for: "WatchedCall | None" = None
    """The call made with `background=True` whose answer this request fetches."""
    was_polled: bool = False
    canned: CannedAnswer | None = None
    times_out: bool = False
    """The client is to raise its own timeout error, and send nothing."""
    status: int = 0
    content_type: str = ""
    received: bytearray = field(default_factory=bytearray)
    answer: "Answer | None" = None
    is_open: bool = True
    _tools_named: set[str] = field(default_factory=set)
    _may_name_a_tool: bool = False
    _heard_at: float = 0.0

    @property
    def is_cut_short(self) -> bool:
        return self.canned is not None and self.canned.cut_short

    @property
    def is_pending(self) -> bool:
        return self.answer is not None and self.answer.is_pending

    def respond(self, status: int, content_type: str | None) -> None:
        self.status, self.content_type = status, content_type or ""

    def feed(self, piece: bytes) -> None:
        if not self.is_open or not piece:
            return
        overlap = max(len(self.received) - len(_TOOL_NAME), 0)
        self.received += piece
        self._heard_at = time.time()
        if not (self.log.checks_tools and self.request.tools):
            return
        if self._may_name_a_tool or self.received.find(_TOOL_NAME, overlap) >= 0:
            with self._guarded():
                names = self.format.tools_named(self.content_type, bytes(self.received))
                # The name may be in an event whose end has yet to arrive.
                self._may_name_a_tool = not piece.endswith(b"\n")
                self._check_tools(names)

    def finish(self, whole_body: bytes = b"") -> None:
        """The server has ended the body."""
        if self.is_open:
            self.received += whole_body
            if self.is_cut_short:
                self.record.error, self.record.error_owner = _PAST_THE_RECORDING, "harness"
                self.close()
                raise CallStopped
            self._end(None if self._read() else "The answer broke off before its end.")
            calls = self.record.output.get("tool_calls", ())
            if self.log.checks_tools and calls:
                with self._guarded():
                    self._check_tools([call["function"]["name"] for call in calls])

    def close(self) -> None:
        """The agent has stopped reading, which is its right. What had arrived is recorded."""
        if self.is_open:
            self._read(cut_off=True)
            # An SDK may leave a stream open long after it has read the last of it.
            self._end(None, self._heard_at)

    def fail(self, error: BaseException) -> None:
        """The client raised: the connection failed or timed out, or the call was cancelled."""
        if not self.is_open:
            return
        if isinstance(error, Exception):
            is_whole = self.received and self._read(cut_off=True)
            self._end(None if is_whole else f"{type(error).__name__}: {error}".removesuffix(": "))
        elif self.received:
            if self.kept_waiting(time.time()) and not self._read(cut_off=True):
                self._end("The answer stalled, and the agent stopped waiting for the rest.")
            self.close()
        else:
            self.record.error = "The agent stopped waiting for the answer."
            self.record.error_owner = "provider" if self.kept_waiting(time.time()) else "agent"
            self._end(None)

    def kept_waiting(self, until: float) -> bool:
        """Whether the provider had been silent for a while, with no other call answered."""
        started_at = self.record.started_at
        # Of calls that race, the losers are cancelled when one has answered.
        is_alone = self.log.answered_at < started_at
        return is_alone and max(started_at, self._heard_at) < until - _PATIENCE_SECONDS

    def _read(self, *, cut_off: bool = False) -> bool:
        """Fills in the record from what has arrived. Returns whether that is a whole answer."""
        with self._guarded():
            is_partial = cut_off and self.status < 300 and not self.request.stream
            if not self.status or (is_partial and _json_object(self.received) is None):
                return False
            body = bytes(self.received)
            answer = self.answer = self.format.read_answer(self.status, self.content_type, body)
            record = self.record
            vars(record).update({k: v for k, v in vars(answer.usage).items() if v is not None})
            record.output, record.reasoning = answer.message, answer.reasoning
            if answer.error is not None:
                record.error = answer.error
                record.error_owner = "provider" if answer.providers_fault else "agent"
            return answer.complete or answer.error is not None
        return True

    def _end(self, providers_failure: str | None, at: float = 0.0) -> None:
        self.is_open = False
        record = self.record
        record.ended_at = at or time.time()
        if providers_failure is not None:
            record.error, record.error_owner = escape_surrogates(providers_failure), "provider"
        with self._guarded():
            self.log._ended(self)
        self.received, self.body = bytearray(), {}

    def _check_tools(self, names: list[str]) -> None:
        call = self.polls_for or self
        for name in names:
            if name not in call._tools_named:
                call._tools_named.add(name)
                self.log.tool_named(call, name)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except CallStopped:
            self.close()
            raise
        except Exception as error:
            self.log.watching_failed(error)


class CallLog:
    """The model calls of one conversation, from any thread.

    A subclass may override `call_started`, `tool_named`, `call_ended` and `watching_failed`.
    """

    checks_tools = False
    """Whether `tool_named` is called. It costs a search of each piece of a stream."""
    watches_other_requests = False
    """Whether the requests in `wire/other.py` are watched too, as calls that are not listed."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        """Every distinct message of every prompt so far. It only grows."""
        self.answered_at = 0.0
        self._calls: list[WatchedCall] = []
        self._positions: dict[bytes, list[int]] = {}
        self._continued: dict[str, WatchedCall] = {}
        self._in_background: dict[str, WatchedCall] = {}
        self._encoded: list[bytes] = []
        self._packer = PromptPacker()
        self._lock = threading.RLock()

    def call_started(self, call: WatchedCall, headers: Mapping[str, str]) -> None:
        """It may set the call's `canned` or `times_out`, or raise CallStopped."""

    def tool_named(self, call: WatchedCall, tool: str) -> None:
        """The model asks for a tool, and the agent does not know yet. It may raise CallStopped."""

    def call_ended(self, call: WatchedCall) -> None: ...

    def watching_failed(self, error: Exception) -> None:
        _log("A model call was not recorded.", error)

    def has_open_calls(self) -> bool:
        """Whether some call is still waiting for the start of its answer."""
        return any(call.is_open and not call.status for call in self._calls)

    def take_watched(self, turn: tuple[float, float] = (0.0, 0.0)) -> list[WatchedCall]:
        """The calls since the last `take`, in the order they began. Those still open are ended.

        `turn` is when the agent began and returned. A thread cannot be cancelled, so an agent that
        gives up on one leaves its call open. That call has then taken most of the turn.
        """
        with self._lock:
            calls, self._calls = self._calls, []
        for call in calls:
            if (call.is_open and not call.status) or (call.is_pending and call.was_polled):
                call.record.error = "The call had no answer yet when the turn ended."
                gave_up = call.record.started_at < sum(turn) / 2 and call.kept_waiting(turn[1])
                call.record.error_owner = "provider" if gave_up else "agent"
            call.close()
        return calls

    def take(self) -> list[ModelCall]:
        """Like `take_watched`, as records whose prompts are packed for the store."""
        calls = self.take_watched()
        with self._lock:
            self._encoded += map(dumps, self.messages[len(self._encoded) :])
            for call in calls:
                prompt = [self._encoded[position] for position in call.prompt]
                self._packer.pack(call.record, prompt, call.request.tools)
        return [call.record for call in calls]

    def _begin(
        self, path: str, read_body: Callable[[], object], headers: Mapping[str, str]
    ) -> WatchedCall | None:
        from plurai_observability.wire import format_of

        wire_format = format_of(path)
        if wire_format is None or (body := _json_object(read_body())) is None:
            return None
        if (request := wire_format.read_request(path, body)) is None:
            return None
        record = ModelCall(
            model=to_jsonable(request.model),
            provider=wire_format.provider,
            parameters=_parameters(body),
            watched=True,
            started_at=time.time(),
        )
        with self._lock:
            prompt = self._prompt(wire_format, request)
            call = WatchedCall(self, wire_format, path, body, request, prompt, record)
            self._calls.append(call)
        request.items = []
        self.call_started(call, headers)
        return call

    def _begin_poll(self, path: str, headers: Mapping[str, str]) -> WatchedCall | None:
        first = self._in_background.get(path.partition("?")[0].rpartition("/")[2])
        if first is None:
            return self._begin_other(path, dict, headers)
        record = ModelCall(started_at=time.time())
        call = WatchedCall(self, first.format, path, {}, first.request, [], record, is_listed=False)
        call.polls_for, first.was_polled = first, True
        self.call_started(call, headers)
        return call

    def _begin_other(
        self, path: str, read_body: Callable[[], object], headers: Mapping[str, str]
    ) -> WatchedCall | None:
        if not self.watches_other_requests:
            return None
        from plurai_observability.wire.other import OTHER, is_other_request

        if not is_other_request(path):
            return None
        given = read_body()
        if (body := _json_object(given or {})) is None:
            # An upload cannot be compared, so it must never match a recording.
            body = {"an upload, which cannot be replayed": os.urandom(8).hex()}
        if (request := OTHER.read_request(path, body)) is None:
            return None
        record = ModelCall(started_at=time.time())
        call = WatchedCall(self, OTHER, path, body, request, [], record, is_listed=False)
        self.call_started(call, headers)
        return call

    def _prompt(self, wire_format: "WireFormat", request: "Request") -> list[int]:
        """A prompt mostly repeats the last one, so each item is converted only when it is new."""
        prompt = []
        for item in request.items:
            if (positions := self._positions.get(key := dumps(item))) is None:
                positions = self._positions[key] = self._add(wire_format.read_item(item))
            prompt += positions
        if earlier := self._continued.get(request.continues or ""):
            # The provider holds the history. It carries no system prompt over.
            system = [each for each in prompt if self.messages[each]["role"] == "system"]
            history = [each for each in earlier.prompt if self.messages[each]["role"] != "system"]
            new = [each for each in prompt if each not in system]
            return [*system, *history, *self._add([earlier.record.output]), *new]
        return prompt

    def _add(self, messages: list[Message]) -> list[int]:
        self.messages += messages
        return list(range(len(self.messages) - len(messages), len(self.messages)))

    def _ended(self, call: WatchedCall) -> None:
        if call.is_listed and call.record.error is None:
            if not call.is_pending:
                self.answered_at = call.record.ended_at
            if call.answer and call.answer.id and call.record.output:
                self._continued[call.answer.id] = call
            if call.answer and call.answer.id and call.body.get("background"):
                self._in_background[call.answer.id] = call
        self.call_ended(call)
        # A poll that fails says nothing of the answer, which a later one may still fetch.
        if (first := call.polls_for) and call.answer and call.status < 300:
            first.answer = call.answer
            for name in _FROM_A_POLL:
                setattr(first.record, name, getattr(call.record, name))
            self._ended(first)


def _parameters(body: dict[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for settings in (body, *map(body.get, _NESTED_SETTINGS)):
        if isinstance(settings, dict):
            found |= {name: value for name, value in settings.items() if name in _PARAMETERS}
    return dict(to_jsonable(found))


def _json_object(body: object) -> dict[str, Any] | None:
    if isinstance(body, bytes | bytearray | str):
        try:
            body = loads(body)
        except (ValueError, RecursionError):
            return None
    return body if isinstance(body, dict) else None
