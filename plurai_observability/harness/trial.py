"""One trial as the child plays it: its session, its turns and its final world."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from plurai_observability.harness import event_loop, lifetime
from plurai_observability.harness.hooks import Hooks
from plurai_observability.harness.leftovers import WAIT_SECONDS, Leftovers
from plurai_observability.harness.model_calls import TrialCalls
from plurai_observability.harness.own_world import adopt_snapshot
from plurai_observability.harness.played_tools import play_tool
from plurai_observability.harness.reporting import Reporter
from plurai_observability.harness.turns import AnswerReader
from plurai_observability.harness.turns.steps import SeenCall
from plurai_observability.mocks.context import host, open_remote
from plurai_observability.mocks.gate import tool_gate
from plurai_observability.mocks.injection import Injector, exception_for
from plurai_observability.mocks.integration import read_return, take_spans
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import HarnessFault, RecordedAnswers, Session, active
from plurai_observability.mocks.world import (
    World,
)
from plurai_observability.process import shared_worlds
from plurai_observability.process.channel import Channel
from plurai_observability.process.failures import HookRaised
from plurai_observability.process.frames import (
    Finished,
    Frame,
    Start,
    Started,
    Turn,
    TurnPlayed,
    WindingUp,
)
from plurai_observability.records.events import Message
from plurai_observability.records.scenarios import Injection
from plurai_observability.util.json import describe, to_jsonable
from plurai_observability.watcher.blame import failure_fault
from plurai_observability.watcher.calls import WatchedCall


class ChildTrial:
    """Answers a trial's frames in their order: `start`, then each `turn`, then `finish`."""

    def __init__(self, start: Start, hooks: Hooks, channel: Channel) -> None:
        self._start = start
        self._hooks = hooks
        self._config = registry.config
        self._channel = channel
        self._reporter = Reporter(channel)
        self._answers = AnswerReader(registry.is_mocked, start["resume_seed"])
        self._is_first_call = True
        self.paused = False
        """The last turn ended in an interrupt, which the script's next line may answer."""
        shared = shared_worlds.load(start["shared_world"]) if start["shared_world"] else None
        self._world = World(shared, start["world"], self._config.world_state.entity_types)

    def start(self) -> Started:
        self._session = session = self._open_session()
        session.now, session.listener = self._start["now"], self._reporter
        session.model = partial(play_tool, self._channel, session)
        session.resume_seed = self._start["resume_seed"]
        session.seed = f"{self._start['scenario_id']} {self._start['trial']}"
        active.in_process = session
        self._model_calls = TrialCalls.current = TrialCalls(self._start, session, self._channel)
        self._leftovers = Leftovers(tool_gate.is_own or (lambda file: False), self._has_open_calls)
        lifetime.current = lifetime.TrialLifetime(self._channel)
        tool_gate.made_up.clear()
        if "reset" in self._hooks:
            self._call_hook("reset")
        dropped = self._seed() if "seed_state" in self._hooks else None
        for begin in list(lifetime.before_first_turn):
            begin()
        take_spans()
        session.injector = _injector(self._start["inject"])
        session.recorded = RecordedAnswers(self._start["mock_answers"])
        self._leftovers.ignore_present(event_loop.loop)
        self._reporter.listening = tool_gate.in_turn = True
        return {"resume_state_dropped": dropped}

    def turn(self, frame: Turn) -> TurnPlayed:
        self._session.turn = frame["index"]
        user = frame["user"] and _user_message(frame["user"])
        started_at, ended_at = time.time(), 0.0
        try:
            returned, output = self._invoke(frame)
            ended_at = time.time()
            self._leftovers.wait(event_loop.loop, self._announce_wait)
        finally:
            watched = self._model_calls.take_agents((started_at, ended_at or time.time()))
            if fault := failure_fault([call.record for _, call in watched]):
                self._session.report(fault)
        spans = take_spans()
        answer = self._answers.read(
            read_return(returned, self._session.events),
            turn=frame["index"],
            user=user,
            seen=self._reporter.take_calls(),
            watched=[self._as_seen(call) for _, call in watched],
            spans=spans,
            started_at=started_at,
            ended_at=ended_at,
        )
        self.paused = answer.interrupt is not None
        for problem in answer.problems:
            HarnessFault(problem)
        fields = {
            "reply": answer.reply,
            "said_before": answer.said_before,
            "agent_state": answer.agent_state if output is None else {},
            "model_calls": answer.model_calls,
            "interrupt": answer.interrupt,
            "input_context": answer.input_context,
            "appended_output": answer.appended_output,
            "output": output,
            "spans": spans,
            "started_at": started_at,
            "ended_at": ended_at,
        }
        # A call that has already crossed the channel is named by its number.
        calls = [
            call if (number := self._reporter.number(call)) is None else (number, call.call_id)
            for call in answer.tool_calls
        ]
        numbers = {id(call.record): number for number, call in watched}
        listed = [numbers.get(id(call)) for call in answer.model_calls]
        return {"turn": fields, "watched": listed, "tool_calls": calls}

    def has_reported_a_fault(self) -> bool:
        return bool(self._session.faults)

    def finish(self) -> Finished:
        self._reporter.listening = tool_gate.in_turn = False
        is_blind = not (self._model_calls.saw_a_call or self._start["mock_service_url"])
        if is_blind and not self._session.faults and (problem := tool_gate.unreachable_mocks()):
            HarnessFault(problem)
        try:
            unstruck = self._session.injector.never_struck()
            return {
                "written": self._final_world(),
                "unstruck": unstruck,
                "reusable": not self._leftovers.outlasted,
            }
        finally:
            lifetime.end()
            active.in_process = TrialCalls.current = None
            host()._sessions.pop(self._start["thread_id"], None)

    def _invoke(self, frame: Turn) -> tuple[Any, Any]:
        """What the agent returned, and a pipeline's outputs."""
        if frame["inputs"] is None:
            return self._hooks.invoke_agent(self._payload(frame["user"]), self._run_config()), None
        returned = self._hooks.call("invoke_pipeline", frame["inputs"])
        output = _pipeline_output(returned)
        return {**returned, "messages": _pipeline_messages(returned)}, output

    def _call_hook(self, name: str, *args: Any) -> Any:
        try:
            return self._hooks.call(name, *args)
        except Exception as error:
            raise HookRaised(name) from error

    def _has_open_calls(self) -> bool:
        running = any(not event.ended_at for event in self._session.events)
        return running or self._model_calls.has_open_calls()

    def _announce_wait(self) -> None:
        self._channel.send(WindingUp(op="winding_up", seconds=WAIT_SECONDS))

    def _as_seen(self, call: WatchedCall) -> SeenCall:
        prompt_end: list[Message] = []
        for position in reversed(call.prompt):
            prompt_end.insert(0, self._model_calls.messages[position])
            if prompt_end[0]["role"] == "assistant":
                break
        offered, answer = [tool["name"] for tool in call.request.tools], call.answer
        if answer is None:
            return SeenCall(call.record, prompt_end, offered)
        return SeenCall(call.record, prompt_end, offered, answer.results, answer.id)

    def _open_session(self) -> Session:
        thread_id, context = self._start["thread_id"], to_jsonable(self._start["agent_context"])
        if url := self._start["mock_service_url"]:
            try:
                return open_remote(url, thread_id, self._world.snapshot(), context)
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise HarnessFault(str(error)) from error
        session = Session(id=thread_id, world=self._world, registry=registry, agent_context=context)
        host()._sessions[thread_id] = session
        return session

    def _seed(self) -> Any:
        world_state = {"entities": self._world.for_seeding()}
        context, resume_seed = to_jsonable(
            [self._start["agent_context"], self._start["resume_seed"]]
        )
        dropped = self._call_hook("seed_state", context, world_state, resume_seed)
        if dropped is None or resume_seed is None:
            return None
        if not isinstance(dropped, Mapping) or not all(isinstance(key, str) for key in dropped):
            raise HarnessFault(
                f"seed_state() returned {describe(dropped):.200}. Return None when the "
                "conversation was restored in full, or a dict with string keys that says what "
                "was left out."
            )
        return to_jsonable(dropped) or None

    def _payload(self, user: Frame | None) -> dict[str, Any]:
        payload = {}
        if self._is_first_call:
            self._is_first_call = False
            declared = self._config.agent.context
            payload = {
                name: value
                for name, value in self._start["agent_context"].items()
                if name not in declared or declared[name].inject != "request"
            }
        payload["messages"] = [_user_message(user)] if user else []
        for key in ("interrupt_choice", "channel_inputs"):
            if user and user[key] is not None:
                payload[key] = user[key]
        return payload

    def _run_config(self) -> dict[str, Any]:
        start: Frame = self._start
        return {"configurable": {key: start[key] for key in ("thread_id", "scenario_id", "trial")}}

    def _final_world(self) -> Any:
        config = self._config.world_state
        if self._session.world is not self._world:
            self._world.replace(
                dict.fromkeys(self._world.ids_of()) | self._session.world.snapshot()
            )
        if "world_snapshot" in self._hooks:
            adopt_snapshot(self._world, self._call_hook("world_snapshot"), config)
        elif config.owner != "mock":
            return None
        return to_jsonable(self._world.written())


def _injector(records: list[Any]) -> Injector:
    """Builds each `raises` once now, so that a wrong name is never taken for the agent's error."""
    injector = Injector([Injection(**record) for record in records])
    for injection in injector.injections:
        if injection.raises:
            try:
                exception_for(injection)
            except ValueError as error:
                raise HarnessFault(str(error)) from None
    return injector


def _user_message(user: Frame) -> Message:
    if not user["files"]:
        return {"role": "user", "content": user["text"]}
    parts: list[dict[str, Any]] = [{"type": "text", "text": user["text"]}] if user["text"] else []
    for file in user["files"]:
        uri = f"data:{file['content_type']};base64,{file['data']}"
        parts.append({"type": "file", "file": {"filename": file["name"], "file_data": uri}})
    return {"role": "user", "content": parts}


def _pipeline_output(returned: object) -> Any:
    if not isinstance(returned, Mapping):
        raise HarnessFault(
            f"invoke_pipeline() returned {describe(returned):.200}. Return a dict of its outputs."
        )
    return to_jsonable(returned)


def _pipeline_messages(returned: Mapping[str, Any]) -> list[Any]:
    """An output may be called `messages` without holding a model's."""
    messages = returned.get("messages")
    if isinstance(messages, list) and all(map(_has_role, messages)):
        return messages
    return []


def _has_role(message: object) -> bool:
    if isinstance(message, Mapping):
        return "role" in message
    return hasattr(message, "role") or hasattr(message, "response_metadata")
