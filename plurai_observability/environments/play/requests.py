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
from plurai_observability.environments.callables import unused_name
from plurai_observability.environments.play.app_process import AppProcess
from plurai_observability.environments.play.errors import Stopped
from plurai_observability.environments.policy import Limits, StopReason
from plurai_observability.models import Caller, ModelError, ProviderFailed
from plurai_observability.models.errors import RequestRefused
from plurai_observability.process.frames import Frame
from plurai_observability.records.events import Event, Message, ToolEvent
from plurai_observability.util.json import to_jsonable, to_text

_FINISH = {
    "description": "End the episode, when the task is done or cannot be done.",
    "parameters": {
        "type": "object",
        "properties": {"response": {"type": "string", "description": "Your final answer."}},
    },
}


class OfferedTools:
    """An action always keeps its name, and can never be denied."""

    def __init__(
        self, actions: list[Frame], own_tools: list[Frame], removals: Mapping[str, str]
    ) -> None:
        self.removals = dict(removals)
        self._actions = actions
        self._by_name = {
            name: action
            for key in ("{action}", "{app}.{action}", "{name}")
            for action in actions
            if (name := key.format(**action))
        }
        self.finish = unused_name("finish", self._by_name)
        self.own: dict[str, Frame] = {}
        for tool in own_tools:
            taken = {*self._by_name, *self.own, self.finish}
            wanted = f"harness__{tool['method']}" if tool["method"] in taken else tool["method"]
            name = unused_name(wanted, taken)
            self.own[name] = tool | {"name": name, "denied": removals.get(tool["capability"])}
        offered = {*self._by_name, *self.own}
        self.unavailable = {name: why for name, why in removals.items() if name not in offered}
        self.unavailable |= {name: t["denied"] for name, t in self.own.items() if t["denied"]}

    def action(self, name: str) -> Frame | None:
        """For a step's record, which must be made even if the App never answers."""
        return self._by_name.get(name)

    def for_harness(self) -> dict[str, Any]:
        return {
            "actions": self._actions,
            "own_tools": list(self.own.values()),
            "finish": {"name": self.finish, **_FINISH},
            "unavailable": self.unavailable,
            "removals": self.removals,
        }


TURN = 1
"""An episode is recorded as one turn."""
# Without `max_turns`, only this stops a model that calls anything but actions for ever.
MAX_TURNS_BETWEEN_STEPS = 100
# After the end a Harness may wind up, and is stopped if it only goes on.
_TURNS_AFTER_THE_END = 3
_QUESTIONS_AFTER_THE_END = 200


class BadQuestion(Exception):
    """The Harness called one of its views wrongly."""


class NoModel(Exception):
    """The Harness called the model of an Agent that has none."""


class RequestHandler:
    def __init__(
        self,
        host: AppProcess,
        offer: OfferedTools,
        limits: Limits,
        caller: Caller | None,
        on_event: Callable[[Event], None],
    ) -> None:
        self.stop_reason: StopReason | None = None
        self.response: str | None = None
        """What the Agent gave to `finish`."""
        self.moves = 0
        """Steps and model calls, each of which gives the Harness a new --turn-timeout."""
        self.agent_seconds = 0.0
        """The model's time. The Harness's own is added to it."""
        self._host = host
        self._offer = offer
        self._limits = limits
        self._caller = caller
        self._on_event = on_event
        self._started = time.monotonic()
        self._calls = self._turns = self._idle_turns = 0
        self._late_turns = self._late_questions = 0
        self._unanswered: list[tuple[str, str]] = []

    @property
    def awaits_vendor(self) -> bool:
        """A vendor's program has yet to call its model, so nothing so far is the Agent's doing."""
        return isinstance(self._caller, RelayCaller) and not self.moves

    def restart_clock(self) -> None:
        self._started, self.agent_seconds = time.monotonic(), 0.0

    def seconds_left(self) -> float | None:
        """Until the Environment's `max_seconds`."""
        limit = self._limits.max_seconds
        return None if limit is None else limit - (time.monotonic() - self._started)

    async def answer(self, question: Frame, budget: float | None) -> Frame:
        """Raises Stopped, BadQuestion, NoModel, or TimeoutError if a model outlasts `budget`."""
        if self.stop_reason:
            self._late_questions += 1
            if self._late_questions > _QUESTIONS_AFTER_THE_END:
                raise Stopped(self.stop_reason)
        match to_jsonable(question):
            case {"ask": "step", "tool": str(tool), "arguments": arguments}:
                answer = {"observation": await self._step(tool, arguments)}
            case {"ask": "model", "messages": said, "tools": tools, "limit": limit}:
                _check_request(said, tools, limit)
                answer = await self._complete(said, tools, limit, budget)
            case {"ask": "relay", "body": str(body), "headers": dict(headers)}:
                answer = await self._relay(body, headers, budget)
            case {"ask": "report", "tool": str(tool)} as report if tool in self._offer.own:
                answer = self._record_own_tool(tool, report)
            case _:
                raise BadQuestion("Give environment.step a tool's name and a dict of arguments.")
        return {"op": "answer", "over": self.stop_reason is not None, **answer}

    def record_unfinished(self) -> None:
        """The calls of a vendor program's own tools whose results its model never got."""
        if isinstance(self._caller, RelayCaller):
            for event in self._caller.own_calls.unanswered(self._offer.removals):
                self._on_event(event)

    async def _step(self, tool: str, arguments: Any) -> str:
        if self.stop_reason:
            self._call_id(tool, arguments)
            return ""
        if tool == self._offer.finish:
            given = arguments.get("response") if isinstance(arguments, dict) else None
            self.stop_reason, self.response = "finished", None if given is None else to_text(given)
            return ""
        event = self._begin(tool, arguments)
        try:
            if reason := self._offer.unavailable.get(tool):
                event.status, event.result = "denied", denial(reason)
            else:
                await self._act(event, arguments)
        finally:
            event.ended_at = time.time()
            self._on_event(event)
        return to_text(event.result)

    async def _act(self, event: ToolEvent, arguments: Any) -> None:
        name, event.status = event.tool, "error"
        if action := self._offer.action(name):
            event.tool, event.app, event.action = action["name"], action["app"], action["action"]
        try:
            result = await self._host.step(name, arguments)
        except Stopped as stopped:
            event.result = stopped.fault and stopped.fault.message
            raise
        # A slow reward would otherwise use up `max_seconds`, and so change a score.
        self._started += result["info"].pop("reward_seconds", 0.0)
        vars(event).update(result["info"], result=result["observation"], reward=result["reward"])
        if result["info"]["status"] == "not_dispatchable":
            event.tool, event.app, event.action = name, None, None
        self.moves, self._idle_turns = self.moves + 1, 0
        if result["terminated"] or result["truncated"]:
            self.stop_reason = "terminated" if result["terminated"] else "max_steps"

    def _record_own_tool(self, tool: str, report: Frame) -> Frame:
        event = self._begin(tool, report.get("arguments"))
        event.result, event.ended_at = report.get("result"), event.started_at
        event.status = "error" if report.get("failed") else "ok"
        if isinstance(seconds := report.get("seconds"), float):
            event.started_at -= min(max(seconds, 0), time.monotonic() - self._started)
        self._on_event(event)
        return {}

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
        """Of the model's call that this answers, which then no longer waits."""
        if isinstance(self._caller, RelayCaller):
            return self._caller.own_calls.passed_on(tool, arguments)
        asked = next((call for call in self._unanswered if call[0] == tool), None)
        if asked:
            self._unanswered.remove(asked)
        return asked and asked[1]

    async def _complete(
        self, messages: list[Frame], tools: list[Frame], max_tokens: Any, budget: float | None
    ) -> Frame:
        if self._caller is None:
            raise NoModel(
                'The Harness calls a model, and the Agent has none. Pass model="provider/name".'
            )
        chat = partial(self._caller.chat, messages, tools=tools, max_tokens=max_tokens)
        return await self._take_turn(chat, budget)

    async def _relay(self, body: str, headers: Frame, budget: float | None) -> Frame:
        """A vendor's request, in its provider's format. After the end it is only read."""
        caller, denied = self._caller, self._offer.removals
        if not isinstance(caller, RelayCaller):
            raise BadQuestion("Call the model with agent.complete.")
        try:
            request = caller.read(body, headers, denied)
        except ValueError as error:
            raise BadQuestion(f"A request to the model was refused: {error}") from None
        for event in caller.finished_calls(request.sent, denied):
            self._on_event(event)
        if self.stop_reason:
            return {}
        answer = await self._take_turn(partial(caller.forward, request), budget)
        if refusal := answer.get("refused"):
            return {"status": 400, "content_type": "text/plain", "body": refusal}
        for event in caller.finished_calls([], denied):
            self._on_event(event)
        return caller.raw

    async def _take_turn(
        self, ask: Callable[..., Awaitable[Message]], budget: float | None
    ) -> Frame:
        self._count_turn()
        try:
            async with self._on_the_clock(budget) as on_try:
                message = await ask(on_try=on_try)
        except RequestRefused as refused:
            return {"refused": str(refused)}
        except ModelError as error:
            reason: StopReason
            reason = "provider_error" if isinstance(error, ProviderFailed) else "runtime_error"
            raise Stopped(reason, error.fault("The Agent's model")) from None
        calls = message.get("tool_calls") or ()
        self._unanswered = [(call["function"]["name"], call["id"]) for call in calls]
        return {"message": message}

    @asynccontextmanager
    async def _on_the_clock(self, budget: float | None) -> AsyncIterator[Callable[[bool], None]]:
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
            raise Stopped(self.stop_reason or "max_turns")
        self.moves += 1
        self._turns += 1
        self._idle_turns += 1


def _check_request(messages: Any, tools: Any, max_tokens: Any) -> None:
    """The SDK's own refusal of these would pass for an outage, and spare the Agent its failure."""
    said = messages if isinstance(messages, list) and messages else [None]
    if not all(isinstance(each, dict) and isinstance(each.get("role"), str) for each in said):
        raise BadQuestion('Give agent.complete a list of one or more dicts, each with a "role".')
    for tool in tools if isinstance(tools, list) else [None]:
        match tool:
            case {"type": "function", "function": {"name": str()}}:
                pass
            case _:
                # A tool that the provider runs, such as its web search, would get round the policy.
                raise BadQuestion(
                    "Give agent.complete a list of function tools, like environment.tools()."
                )
    if max_tokens is not None and not (type(max_tokens) is int and max_tokens > 0):
        raise BadQuestion("Give agent.complete a whole number above 0 as max_tokens.")
