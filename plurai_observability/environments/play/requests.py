"""Answers what a Harness asks for, keeps the episode's limits, and records what happened.

Nothing in a request is trusted. Steps, observations and rewards come from the Apps' process alone.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from plurai_observability.environments.agent.coding.relay import RelayCaller
from plurai_observability.environments.agent.views import denial
from plurai_observability.environments.frames import ReplyFields, RunnerReply
from plurai_observability.environments.play.app_process import AppProcess
from plurai_observability.environments.play.errors import EpisodeStopped
from plurai_observability.environments.play.offered_tools import OfferedTools
from plurai_observability.environments.policy import Limits, StopReason
from plurai_observability.mocks.injection import Injector
from plurai_observability.models import Caller, ModelError, ProviderFailed
from plurai_observability.models.errors import RequestRefused
from plurai_observability.process.frames import Frame
from plurai_observability.records.events import Event, Message, ToolEvent
from plurai_observability.records.scenarios import Injection
from plurai_observability.util.json import to_jsonable, to_text

TURN = 1
"""An episode is recorded as one turn."""
# Without `max_turns`, only this stops a model that calls anything but actions for ever.
MAX_TURNS_BETWEEN_STEPS = 100
# After the episode's end a Harness may make a few more requests, such as for a summary.
_TURNS_AFTER_THE_END = 3
_REQUESTS_AFTER_THE_END = 200


class BadRequest(Exception):
    """The Harness called one of its views wrongly."""


class NoModel(Exception):
    """The Harness called the model of an Agent that has none."""


class RequestHandler:
    """Answers the requests of one Harness, one at a time. The episode is in one of three states.

    - Playing: `stop_reason` is None. Steps go to the Apps, and model calls to the provider.
    - Over: `stop_reason` is set, and never changes again. A step does nothing and is not recorded.
      The Harness may still make a few model calls to write its response.
    - Cut off: `answer` has raised, and the Harness gets no reply.

    Every step that is begun is recorded, even if its App never answers. `max_seconds` leaves out
    the time of reward functions, and of waiting for a provider, since neither is the Agent's.
    """

    def __init__(
        self,
        apps: AppProcess,
        offered: OfferedTools,
        limits: Limits,
        caller: Caller | None,
        on_event: Callable[[Event], None],
        injector: Injector,
    ) -> None:
        self.stop_reason: StopReason | None = None
        self.response: str | None = None
        """What the Agent gave to `finish`."""
        self.moves = 0
        """Counts steps and model calls, each of which gives the Harness a new --turn-timeout."""
        self.agent_seconds = 0.0
        """The time that the model took, to which `HarnessProcess` adds the Harness's own."""
        self._apps = apps
        self._offered = offered
        self._limits = limits
        self._caller = caller
        self._on_event = on_event
        self._injector = injector
        self._started = time.monotonic()
        self._calls = self._turns = self._idle_turns = 0
        self._late_turns = self._late_requests = 0
        self._unanswered: list[tuple[str, str]] = []

    @property
    def program_is_starting(self) -> bool:
        """A vendor's program has yet to call its model, so nothing so far is the Agent's doing."""
        return isinstance(self._caller, RelayCaller) and not self.moves

    def restart_clock(self) -> None:
        self._started, self.agent_seconds = time.monotonic(), 0.0

    def seconds_left(self) -> float | None:
        """The seconds until the Environment's `max_seconds`, if it has that limit."""
        limit = self._limits.max_seconds
        return None if limit is None else limit - (time.monotonic() - self._started)

    async def answer(self, request: Frame, budget: float | None) -> RunnerReply:
        """Raises EpisodeStopped, BadRequest or NoModel, and TimeoutError after `budget` seconds."""
        if self.stop_reason:
            self._late_requests += 1
            if self._late_requests > _REQUESTS_AFTER_THE_END:
                raise EpisodeStopped(self.stop_reason)
        answer: ReplyFields
        match to_jsonable(request):
            case {"ask": "step", "tool": str(tool), "arguments": arguments}:
                answer = {"observation": await self._step(tool, arguments)}
            case {"ask": "model", "messages": said, "tools": tools, "max_tokens": limit}:
                _check_request(said, tools, limit)
                answer = await self._complete(said, tools, limit, budget)
            case {"ask": "relay", "body": str(body), "headers": dict(headers)}:
                answer = await self._relay(body, headers, budget)
            case {"ask": "report", "tool": str(tool)} as report if tool in self._offered.own:
                self._record_own_tool(tool, report)
                answer = {}
            case _:
                raise BadRequest("Give environment.step a tool's name and a dict of arguments.")
        return {"op": "reply", "over": self.stop_reason is not None, **answer}

    def record_unfinished(self) -> None:
        """Records the calls of a vendor program's own tools whose results its model never got."""
        if isinstance(self._caller, RelayCaller):
            for event in self._caller.own_calls.unanswered(self._offered.removals):
                self._on_event(event)

    async def _step(self, tool: str, arguments: Any) -> str:
        if self.stop_reason:
            self._call_id(tool, arguments)
            return ""
        if tool == self._offered.finish:
            given = arguments.get("response") if isinstance(arguments, dict) else None
            self.stop_reason, self.response = "finished", None if given is None else to_text(given)
            return ""
        event = self._begin(tool, arguments)
        try:
            if reason := self._offered.unavailable.get(tool):
                event.status, event.result = "denied", denial(reason)
            else:
                await self._act(event, arguments)
        finally:
            event.ended_at = time.time()
            self._on_event(event)
        return to_text(event.result)

    async def _act(self, event: ToolEvent, arguments: Any) -> None:
        name, event.status = event.tool, "error"
        faults: list[Injection] = []
        if action := self._offered.action(name):
            event.tool, event.app, event.action = action["name"], action["app"], action["action"]
            faults = self._injector.for_tool_call(event.tool, event.args)
            event.injected = bool(faults)
        await self._delay(faults, "before")
        try:
            result = await self._apps.step(name, arguments, faults)
        except EpisodeStopped as stopped:
            event.result = stopped.fault and stopped.fault.message
            raise
        await self._delay(faults, "after")
        # A slow reward would otherwise use up `max_seconds`, and so change a score.
        self._started += result["info"].pop("reward_seconds", 0.0)
        vars(event).update(result["info"], result=result["observation"], reward=result["reward"])
        if result["info"]["status"] == "not_dispatchable":
            event.tool, event.app, event.action = name, None, None
        self.moves, self._idle_turns = self.moves + 1, 0
        if result["terminated"] or result["truncated"]:
            self.stop_reason = "terminated" if result["terminated"] else "max_steps"

    async def _delay(self, faults: list[Injection], when: str) -> None:
        """An injected delay uses up `max_seconds`, as a slow action would, and ends with it."""
        if seconds := sum(fault.delay or 0.0 for fault in faults if fault.when == when):
            left = self.seconds_left()
            await asyncio.sleep(seconds if left is None else min(seconds, left))

    def _record_own_tool(self, tool: str, report: Frame) -> None:
        event = self._begin(tool, report.get("arguments"))
        event.result, event.ended_at = report.get("result"), event.started_at
        event.status = "error" if report.get("failed") else "ok"
        if isinstance(seconds := report.get("seconds"), float):
            event.started_at -= min(max(seconds, 0), time.monotonic() - self._started)
        self._on_event(event)

    def _begin(self, tool: str, arguments: Any) -> ToolEvent:
        self._calls += 1
        return ToolEvent(
            turn=TURN,
            tool=tool,
            args=arguments if isinstance(arguments, dict) else {"unparsed": arguments},
            call_id=self._call_id(tool, arguments) or f"call-{TURN}-{self._calls}",
            started_at=time.time(),
        )

    def _call_id(self, tool: str, arguments: Any) -> str | None:
        """The id of the model's tool call that this step carries out. Each id is given once."""
        if isinstance(self._caller, RelayCaller):
            return self._caller.own_calls.passed_on(tool, arguments)
        asked = next((call for call in self._unanswered if call[0] == tool), None)
        if asked:
            self._unanswered.remove(asked)
        return asked and asked[1]

    async def _complete(
        self,
        messages: list[Message],
        tools: list[dict[str, Any]],
        max_tokens: Any,
        budget: float | None,
    ) -> ReplyFields:
        if self._caller is None:
            raise NoModel(
                'The Harness calls a model, and the Agent has none. Pass model="provider/name".'
            )
        chat = partial(self._caller.chat, messages, tools=tools, max_tokens=max_tokens)
        return await self._take_turn(chat, budget)

    async def _relay(
        self, body: str, headers: Mapping[str, Any], budget: float | None
    ) -> ReplyFields:
        """Forwards a vendor program's request. After the end it is only read for tool results."""
        caller, denied = self._caller, self._offered.removals
        if not isinstance(caller, RelayCaller):
            raise BadRequest("Call the model with agent.complete.")
        try:
            request = caller.read(body, headers, denied)
        except ValueError as error:
            raise BadRequest(f"A request to the model was refused: {error}") from None
        for event in caller.finished_calls(request.sent, denied):
            self._on_event(event)
        if self.stop_reason:
            return {}
        answer = await self._take_turn(partial(caller.forward, request), budget)
        if refusal := answer.get("refused"):
            return {"response": {"status": 400, "content_type": "text/plain", "body": refusal}}
        for event in caller.finished_calls([], denied):
            self._on_event(event)
        return {"response": caller.raw}

    async def _take_turn(
        self, ask: Callable[..., Awaitable[Message]], budget: float | None
    ) -> ReplyFields:
        self._count_turn()
        try:
            async with self._timed_model_call(budget) as on_try:
                message = await ask(on_try=on_try)
        except RequestRefused as refused:
            return {"refused": str(refused)}
        except ModelError as error:
            reason: StopReason
            reason = "provider_error" if isinstance(error, ProviderFailed) else "runtime_error"
            raise EpisodeStopped(reason, error.fault("The Agent's model")) from None
        calls = message.get("tool_calls") or ()
        self._unanswered = [(call["function"]["name"], call["id"]) for call in calls]
        return {"message": message}

    @asynccontextmanager
    async def _timed_model_call(
        self, budget: float | None
    ) -> AsyncIterator[Callable[[bool], None]]:
        """Times a call's last try only: a queue, a rate limit or an outage is not the Agent's."""
        began = sent_at = time.monotonic()

        def on_try(sending: bool) -> None:
            nonlocal sent_at
            sent_at = time.monotonic()
            now = asyncio.get_running_loop().time()
            limit.reschedule(now + budget if sending and budget is not None else None)

        try:
            async with asyncio.timeout(None) as limit:
                yield on_try
        finally:
            self._started += sent_at - began
            self.agent_seconds += time.monotonic() - sent_at

    def _count_turn(self) -> None:
        if self.stop_reason:
            self._late_turns += 1
            spent = self._late_turns > _TURNS_AFTER_THE_END
        elif self._limits.max_turns is None:
            spent = self._idle_turns >= MAX_TURNS_BETWEEN_STEPS
        else:
            spent = self._turns >= self._limits.max_turns
        if spent:
            raise EpisodeStopped(self.stop_reason or "max_turns")
        self.moves += 1
        self._turns += 1
        self._idle_turns += 1


def _check_request(messages: Any, tools: Any, max_tokens: Any) -> None:
    """Refuses a malformed model request as the Agent's failure.

    Left to the provider's SDK, the error would look like an outage, and the trial be unscored.
    """
    said = messages if isinstance(messages, list) and messages else [None]
    if not all(isinstance(each, dict) and isinstance(each.get("role"), str) for each in said):
        raise BadRequest('Give agent.complete a list of one or more dicts, each with a "role".')
    for tool in tools if isinstance(tools, list) else [None]:
        match tool:
            case {"type": "function", "function": {"name": str()}}:
                pass
            case _:
                # A tool that the provider runs, such as its web search, would get round the policy.
                raise BadRequest(
                    "Give agent.complete a list of function tools, like environment.tools()."
                )
    if max_tokens is not None and not (type(max_tokens) is int and max_tokens > 0):
        raise BadRequest("Give agent.complete a whole number above 0 as max_tokens.")
