"""One trial as the child plays it: each method answers one frame."""

import sys
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from plurai_observability.harness import connection, shared_worlds
from plurai_observability.harness.answers import AnswerReader
from plurai_observability.harness.channel import Channel, Frame
from plurai_observability.harness.hooks import Hooks
from plurai_observability.harness.own_world import adopt_snapshot
from plurai_observability.harness.reporting import Reporter
from plurai_observability.harness.spans import SpanCapture
from plurai_observability.harness.tool_player import play_tool
from plurai_observability.records.events import Message
from plurai_observability.records.scenarios import Injection
from plurai_observability.records.values import clean, describe
from plurai_observability.world import active
from plurai_observability.world.faults import HarnessFault
from plurai_observability.world.recorded import RecordedAnswers
from plurai_observability.world.registry import registry
from plurai_observability.world.session import Session
from plurai_observability.world.state import SeededEntities, World


class Trial:
    def __init__(self, start: Frame, hooks: Hooks, channel: Channel, spans: SpanCapture) -> None:
        self._start = start
        self._hooks = hooks
        self._spans = spans
        self._config = registry.config
        self._channel = channel
        self._reporter = Reporter(channel)
        self._answers = AnswerReader(registry.is_mocked, start["resume_seed"])
        self._is_first_call = True
        shared = shared_worlds.load(start["shared_world"]) if start["shared_world"] else None
        self._world = World(shared, start["world"], self._config.world_state.entity_types)

    def start(self) -> Frame:
        self._session = session = self._open_session()
        session.now, session.listener = self._start["now"], self._reporter
        session.model = partial(play_tool, self._channel, session)
        active.in_process = session
        if "reset" in self._hooks:
            self._hooks.call("reset")
        dropped = self._seed() if "seed_state" in self._hooks else None
        self._spans.drain()
        session.injections = [Injection(**injection) for injection in self._start["inject"]]
        session.recorded = RecordedAnswers(self._start["mock_answers"])
        self._reporter.listening = True
        return {"resume_state_dropped": dropped}

    def turn(self, frame: Frame) -> Frame:
        self._session.turn = frame["index"]
        self._spans.install()
        user = frame["user"] and _user_message(frame["user"])
        started_at = time.time()
        if frame["inputs"] is None:
            returned = self._hooks.invoke_agent(self._payload(frame["user"]), self._run_config())
            output = None
        else:
            returned = self._hooks.call("invoke_pipeline", frame["inputs"])
            output = _pipeline_output(returned)
            returned = {**returned, "messages": _pipeline_messages(returned)}
        ended_at = time.time()
        if "claude_agent_sdk" in sys.modules:
            from plurai_observability.harness.host_effects.messages import in_anthropic_form

            returned = in_anthropic_form(returned, self._session.events)
        answer = self._answers.read(
            returned,
            turn=frame["index"],
            user=user,
            seen=self._reporter.take_calls(),
            started_at=started_at,
            ended_at=ended_at,
        )
        for problem in answer.problems:
            HarnessFault(problem)
        fields = {
            "reply": answer.reply,
            "agent_state": answer.agent_state if output is None else {},
            "model_calls": answer.model_calls,
            "interrupt": answer.interrupt,
            "input_context": answer.input_context,
            "appended_output": answer.appended_output,
            "output": output,
            "spans": self._spans.drain(),
            "started_at": started_at,
            "ended_at": ended_at,
        }
        # A call that has already crossed the channel is named by its number.
        calls = [
            call if (number := self._reporter.number(call)) is None else [number, call.call_id]
            for call in answer.tool_calls
        ]
        return {"turn": fields, "tool_calls": calls}

    def has_reported_a_fault(self) -> bool:
        return bool(self._session.faults)

    def finish(self) -> Frame:
        self._reporter.listening = False
        try:
            return {"written": self._final_world()}
        finally:
            self.close()

    def close(self) -> None:
        self._reporter.listening = False
        active.in_process = None
        connection.host()._sessions.pop(self._start["thread_id"], None)

    def _open_session(self) -> Session:
        thread_id, context = self._start["thread_id"], clean(self._start["agent_context"])
        if url := self._start["mock_service_url"]:
            try:
                return connection.open_remote(url, thread_id, self._world.snapshot(), context)
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise HarnessFault(str(error)) from error
        session = Session(id=thread_id, world=self._world, registry=registry, agent_context=context)
        connection.host()._sessions[thread_id] = session
        return session

    def _seed(self) -> Any:
        world_state = {"entities": SeededEntities(self._world)}
        context, resume_seed = clean([self._start["agent_context"], self._start["resume_seed"]])
        dropped = self._hooks.call("seed_state", context, world_state, resume_seed)
        if dropped is None or resume_seed is None:
            return None
        if not isinstance(dropped, Mapping) or not all(isinstance(key, str) for key in dropped):
            raise HarnessFault(
                f"seed_state() returned {describe(dropped):.200}. Return None when the "
                "conversation was restored in full, or a dict with string keys that says what "
                "was left out."
            )
        return clean(dropped) or None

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
        keys = ("thread_id", "scenario_id", "trial")
        return {"configurable": {key: self._start[key] for key in keys}}

    def _final_world(self) -> Any:
        config = self._config.world_state
        if self._session.world is not self._world:
            self._world.replace(
                dict.fromkeys(self._world.ids_of()) | self._session.world.snapshot()
            )
        if "world_snapshot" in self._hooks:
            adopt_snapshot(self._world, self._hooks.call("world_snapshot"), config)
        elif config.owner != "mock":
            return None
        return clean(self._world.written())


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
    return clean(returned)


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
