"""What a trial does with each of the agent's model calls: report, gate, inject and replay."""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from plurai_observability.mocks.errors import fault_from
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.integration import current_agent
from plurai_observability.mocks.session import HarnessFault, Session, running_call
from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import ModelEnded, ModelStarted, SecretsSeen, Start
from plurai_observability.records.events import FaultEvent
from plurai_observability.watcher.calls import (
    IMPORT_CACHE_VARIABLE,
    CallLog,
    CallStopped,
    CannedAnswer,
    WatchedCall,
    credentials_in,
)

if TYPE_CHECKING:
    from plurai_observability.harness.replay import Replay


class TrialCalls(CallLog):
    """Tells the runner of each call as it starts and ends, so that a crash or a hang loses none.

    A call from a set-up hook or a mock's handler is not the agent's. It is only replayed.
    """

    current: "TrialCalls | None" = None
    checks_tools = True
    watches_other_requests = True

    def __init__(self, start: Start, session: Session, channel: Channel) -> None:
        super().__init__()
        self.saw_a_call = False
        self._session = session
        self._channel = channel
        self._pid = os.getpid()
        self._numbers: dict[WatchedCall, int] = {}
        self._messages_sent = 0
        self._tools_sent: object = None
        self._credentials: set[str] = set()
        self._last_begun: WatchedCall | None = None
        self._replay: Replay | None = None
        if cache := start.get("cache"):
            from plurai_observability.harness import replay

            self._replay = replay.Replay(cache, start["thread_id"], channel)

    @classmethod
    def find(cls) -> "TrialCalls | None":
        """A copy of the child that the agent has forked must not write to the channel."""
        return cls.current if cls.current and cls.current._pid == os.getpid() else None

    def take_agents(self, turn: tuple[float, float]) -> list[tuple[int, WatchedCall]]:
        """The agent's calls since the last turn, each with the number that the runner knows."""
        calls = self.take_watched(turn)
        last, self._last_begun = self._last_begun, None
        if last and not last.is_listed and last.record.error_owner == "provider":
            self._report_outage(last)
        return [(self._numbers[call], call) for call in calls if call in self._numbers]

    def call_started(self, call: WatchedCall, headers: Mapping[str, str]) -> None:
        # No header is recorded, but a provider's error message may quote the key.
        self.report_secrets(credentials_in(headers))
        running = running_call.get()
        is_agents = tool_gate.in_turn and (running is None or running.mode != "mock")
        if is_agents:
            self._last_begun = call
        if is_agents and call.is_listed:
            self.saw_a_call = True
            call.record.agent = current_agent()
            self._inject(call)
            self._report_start(call)
        if self._replay and not call.record.injected and not self._replay.answer(call, self):
            call.record.error, call.record.error_owner = "It has no recorded answer.", "harness"
            call.close()
            raise CallStopped

    def tool_named(self, call: WatchedCall, tool: str) -> None:
        request = call.request
        if call in self._numbers and not tool_gate.model_asks_for(
            tool, request.tools, request.forced_tool
        ):
            raise CallStopped

    def call_ended(self, call: WatchedCall) -> None:
        if call.record.injected:
            call.record.error_owner = "provider"
        if call.is_cut_short and call.record.error_owner == "harness":
            HarnessFault(call.record.error)
        if self._replay:
            self._replay.record(call, self._credentials)
        # To the runner a pending call stays open, so that the wait for it is the provider's.
        if (number := self._numbers.get(call)) is not None and not call.is_pending:
            self._channel.send(ModelEnded(op="model_ended", number=number, call=call.record))

    def watching_failed(self, error: Exception) -> None:
        """The record has a gap then, so no verdict may rest on it."""
        fault = fault_from(error, "harness")
        fault.message = f"A model call could not be recorded. {fault.message}"
        self._session.report(fault)

    def _report_outage(self, request: WatchedCall) -> None:
        """The turn's last request, such as for embeddings, failed, and the agent gave up."""
        from plurai_observability.wire.other import counts_tokens

        if not counts_tokens(request.path):
            path, record = request.path.partition("?")[0], request.record
            message = f"The turn's last request to a provider, {path}, failed. {record.error}"
            self._session.report(FaultEvent(owner="provider", message=message, at=record.ended_at))

    def _inject(self, call: WatchedCall) -> None:
        injection = self._session.injector.for_model_request()
        if injection is None:
            return
        call.record.injected = True
        if injection.model == "timeout":
            call.times_out = True
        elif injection.model is not None:
            headers, body = call.format.write_error(injection.model, "The scenario injected this.")
            call.canned = CannedAnswer(injection.model, headers, body)

    def _report_start(self, call: WatchedCall) -> None:
        with self._lock:
            number = self._numbers[call] = len(self._numbers)
            tools = call.request.tools
            notice = ModelStarted(
                op="model_started",
                number=number,
                call=call.record,
                messages=self.messages[self._messages_sent :],
                prompt=call.prompt,
                tools=None if tools == self._tools_sent else tools,
            )
            self._messages_sent, self._tools_sent = len(self.messages), tools
            self._channel.send(notice)

    def report_secrets(self, values: Iterable[str]) -> None:
        if new := set(values) - self._credentials:
            self._credentials |= new
            self._channel.send(SecretsSeen(op="secrets", values=sorted(new)))


def current_log() -> CallLog | None:
    """Where a child's model calls go: to its trial, or before that to the import's recording."""
    return TrialCalls.find() if TrialCalls.current else _import_calls()


@functools.cache
def _import_calls() -> CallLog | None:
    mode, _, folder = os.environ.get(IMPORT_CACHE_VARIABLE, "").partition(" ")
    if not folder:
        return None
    from plurai_observability.harness.import_replay import ImportCalls

    return ImportCalls(mode, Path(folder))
