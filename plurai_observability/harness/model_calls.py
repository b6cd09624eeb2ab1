"""What a trial does with each of the agent's model calls: report, gate, inject and replay."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from plurai_observability.mocks.errors import fault_from
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.integration import current_agent
from plurai_observability.mocks.session import HarnessFault, Session, running_call
from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import ModelEnded, ModelStarted, SecretsSeen, Start
from plurai_observability.watcher.calls import CallLog, CallStopped, CannedAnswer, WatchedCall

if TYPE_CHECKING:
    from plurai_observability.harness.replay import Replay

_CREDENTIAL_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")


class TrialCalls(CallLog):
    """Tells the runner of each call as it starts and ends, so that a crash or a hang loses none.

    A call from a set-up hook or a mock's handler is not the agent's. It is only replayed.
    """

    current: "TrialCalls | None" = None
    checks_tools = True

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
        self._replay: Replay | None = None
        if cache := start.get("cache"):
            from plurai_observability.harness import replay

            self._replay = replay.Replay(cache, start["thread_id"], channel)
            self.replays = True

    @classmethod
    def find(cls) -> "TrialCalls | None":
        """A copy of the child that the agent has forked must not write to the channel."""
        return cls.current if cls.current and cls.current._pid == os.getpid() else None

    def take_agents(self, turn: tuple[float, float]) -> list[tuple[int, WatchedCall]]:
        """The agent's calls since the last turn, each with the number that the runner knows."""
        calls = self.take_watched(turn)
        return [(self._numbers[call], call) for call in calls if call in self._numbers]

    def call_started(self, call: WatchedCall, headers: Mapping[str, str]) -> None:
        self._report_credentials(headers)
        running = running_call.get()
        if call.is_listed and tool_gate.in_turn and (running is None or running.mode != "mock"):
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
        if (number := self._numbers.get(call)) is not None:
            self._channel.send(ModelEnded(op="model_ended", number=number, call=call.record))

    def watching_failed(self, error: Exception) -> None:
        """The record has a gap then, so no verdict may rest on it."""
        fault = fault_from(error, "harness")
        fault.message = f"A model call could not be recorded. {fault.message}"
        self._session.report(fault)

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

    def _report_credentials(self, headers: Mapping[str, str]) -> None:
        """No header is recorded, but a provider's error message may quote the key."""
        given = (str(v) for name, v in headers.items() if name.lower() in _CREDENTIAL_HEADERS)
        # A signature, such as AWS's, differs for each request and gives no key away.
        self.report_secrets(words[-1] for value in given if 0 < len(words := value.split()) <= 2)

    def report_secrets(self, values: Iterable[str]) -> None:
        if new := set(values) - self._credentials:
            self._credentials |= new
            self._channel.send(SecretsSeen(op="secrets", values=sorted(new)))
