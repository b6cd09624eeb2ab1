"""One trial as the child plays it: its session, its turns and its final world."""

import json
import threading
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from plurai_observability.harness.hooks import Hooks
from plurai_observability.harness.reporting import Reporter
from plurai_observability.harness.turns import AnswerReader
from plurai_observability.mocks.context import host, open_remote
from plurai_observability.mocks.errors import Response, failure, success
from plurai_observability.mocks.handlers import MockCall
from plurai_observability.mocks.injection import Injector, exception_for
from plurai_observability.mocks.integration import read_return, take_spans
from plurai_observability.mocks.model_tools import check_writes, rows_to_show
from plurai_observability.mocks.registry import registry
from plurai_observability.mocks.session import HarnessFault, RecordedAnswers, Session, active
from plurai_observability.mocks.world import (
    TYPE,
    World,
    WorldWriteError,
    check_entity_type,
)
from plurai_observability.process import shared_worlds
from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import (
    Finished,
    Frame,
    PlayTool,
    Start,
    Started,
    Turn,
    TurnPlayed,
)
from plurai_observability.records.config import WorldConfig
from plurai_observability.records.events import FaultEvent, Message
from plurai_observability.records.scenarios import Changes, Injection, ToolRequest
from plurai_observability.util.json import describe, to_jsonable


def adopt_snapshot(world: World, snapshot: object, config: WorldConfig) -> None:
    """The snapshot stands for every row of the owned types.

    With none declared, an agent's own world is all there is, and a mock's world gains the rows.
    """
    rows = _checked(snapshot, config)
    owns_all = config.owner != "mock" and not config.owned_types
    gone: Changes = dict.fromkeys(world.ids_of(None if owns_all else config.owned_types))
    world.replace(gone | rows)


def _checked(snapshot: object, config: WorldConfig) -> Changes:
    if not isinstance(snapshot, Mapping) or not all(
        isinstance(row, Mapping) for row in snapshot.values()
    ):
        raise HarnessFault(
            f"world_snapshot() returned {describe(snapshot):.200}. Return {{entity id: fields}}."
        )
    try:
        plain = {entity_id: dict(row) for entity_id, row in snapshot.items()}
        rows = json.loads(json.dumps(plain, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise HarnessFault(
            f"world_snapshot() returned a value that JSON cannot hold: {error}. "
            "Convert it to text or a number."
        ) from None
    for entity_id, row in rows.items():
        try:
            check_entity_type(entity_id, row, config.entity_types)
        except WorldWriteError as error:
            raise HarnessFault(
                f"world_snapshot() returned a row that is refused. {error}"
            ) from None
        if config.owned_types and row[TYPE] not in config.owned_types:
            raise HarnessFault(
                f"world_snapshot() returned {entity_id!r} of the type {row[TYPE]!r}, which the "
                "mock owns. Leave the row out, or add the type to world_state.owned_types."
            )
    return dict(rows)


# One call at a time, so that each is answered from the world that the last one left.
_playing = threading.Lock()


def play_tool(channel: Channel, session: Session, call: MockCall) -> Response:
    """Blocks until the answer comes. Raises HarnessFault."""
    descriptor = session.registry.descriptor(call.tool)
    if descriptor is None:
        raise HarnessFault(f"The tool {call.tool} has the mode model and no descriptor. Add one.")
    args = to_jsonable(call.args)
    with _playing:
        rows, left_out = rows_to_show(session.world.entities, descriptor, args)
        request = ToolRequest(
            tool=call.tool,
            args=args,
            descriptor=to_jsonable(descriptor),
            rows=rows,
            rows_left_out=left_out,
        )
        answer = channel.ask(PlayTool(op="play_tool", request=request))
        if answer is None:
            raise HarnessFault(f"No runner is there to play the tool {call.tool}.")
        play = answer["play"]
        if play["fault"]:
            session.report(fault := FaultEvent(**play["fault"]))
            return failure(fault.message, "refused")
        try:
            # Again, against the whole world: a record that looks new may only have been unseen.
            check_writes(play["writes"], descriptor.writes_to, session.world.get_entity)
            if unseen := [
                k for k in play["writes"] if k not in rows and session.world.get_entity(k)
            ]:
                raise WorldWriteError(f"it writes over {unseen[0]!r}, which it was not shown")
        except WorldWriteError as error:
            raise HarnessFault(f"The model's answer for {call.tool} is refused: {error}.") from None
        session.write(play["writes"])
    return failure(play["error"]) if play["error"] else success(play["result"])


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
        active.in_process = session
        if "reset" in self._hooks:
            self._hooks.call("reset")
        dropped = self._seed() if "seed_state" in self._hooks else None
        take_spans()
        session.injector = _injector(self._start["inject"])
        session.recorded = RecordedAnswers(self._start["mock_answers"])
        self._reporter.listening = True
        return {"resume_state_dropped": dropped}

    def turn(self, frame: Turn) -> TurnPlayed:
        self._session.turn = frame["index"]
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
        answer = self._answers.read(
            read_return(returned, self._session.events),
            turn=frame["index"],
            user=user,
            seen=self._reporter.take_calls(),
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
            "spans": take_spans(),
            "started_at": started_at,
            "ended_at": ended_at,
        }
        # A call that has already crossed the channel is named by its number.
        calls = [
            call if (number := self._reporter.number(call)) is None else (number, call.call_id)
            for call in answer.tool_calls
        ]
        return {"turn": fields, "tool_calls": calls}

    def has_reported_a_fault(self) -> bool:
        return bool(self._session.faults)

    def finish(self) -> Finished:
        self._reporter.listening = False
        try:
            unstruck = self._session.injector.never_struck()
            return {"written": self._final_world(), "unstruck": unstruck}
        finally:
            self.close()

    def close(self) -> None:
        self._reporter.listening = False
        active.in_process = None
        host()._sessions.pop(self._start["thread_id"], None)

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
        dropped = self._hooks.call("seed_state", context, world_state, resume_seed)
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
            adopt_snapshot(self._world, self._hooks.call("world_snapshot"), config)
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
