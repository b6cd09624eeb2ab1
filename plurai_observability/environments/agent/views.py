"""What a Harness is given: views of the Task, the Agent and the Environment.

They hold nothing that the Agent may not know, and reach the rest by asking the runner. A question
travels as the answer to the runner's last request, so the runner's timeout is the Harness's own.
"""

import copy
import inspect
import json
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from plurai_observability.process.channel import Channel
from plurai_observability.process.frames import Frame
from plurai_observability.records.events import Message
from plurai_observability.util.json import to_jsonable, to_text

_playing: "EnvironmentView | None" = None


class RunnerClient:
    """To the runner. Questions from several threads take turns."""

    def __init__(self, channel: Channel) -> None:
        self.episode_over = False
        self._channel = channel
        self._turn = threading.Lock()

    def ask(self, question: str, **fields: Any) -> Frame:
        frame = {"op": "done", "ask": question} | {k: to_jsonable(v) for k, v in fields.items()}
        with self._turn:
            self._channel.send(frame)
            answer = self._channel.receive()
        if answer is None:
            os._exit(1)
        self.episode_over = answer["over"]
        return answer

    def hang_up(self) -> None:
        """No thread that the Harness left behind can speak after this."""
        self._turn.acquire()


@dataclass(frozen=True)
class TaskView:
    id: str
    instructions: str
    observation: str
    """What the Apps' `reset` returned."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Any
    """A dict, or the model's own text if that is not JSON. `environment.step` takes either."""


@dataclass(frozen=True)
class Completion:
    text: str
    tool_calls: list[ToolCall]
    message: Message
    """The assistant's message, to append to the conversation."""


class AgentView:
    def __init__(self, line: RunnerClient, name: str, model: str | None, instructions: str) -> None:
        self.name = name
        self.model = model
        self.instructions = instructions
        self._line = line

    def complete(
        self,
        messages: Sequence[Message],
        tools: Sequence[Mapping[str, Any]] | None = None,
        *,
        max_tokens: int | None = None,
    ) -> Completion:
        """Calls the Agent's model, in OpenAI's chat format. The runner holds the key.

        Raises RuntimeError if the provider refuses the request, as too long for instance.
        """
        answer = self._line.ask("model", messages=messages, tools=tools or [], limit=max_tokens)
        if "refused" in answer:
            raise RuntimeError(answer["refused"])
        message = answer["message"]
        calls = [
            ToolCall(call["id"], call["function"]["name"], _parsed(call["function"]["arguments"]))
            for call in message.get("tool_calls") or ()
        ]
        return Completion(message.get("content") or "", calls, message)


class EnvironmentView:
    def __init__(self, line: RunnerClient, harness: object, offer: Frame) -> None:
        global _playing
        self.unavailable: dict[str, str] = dict(offer["unavailable"])
        """Each capability and Harness tool that is taken away here, with the reason."""
        self._line = line
        self._harness = harness
        self._offer = offer
        self._own = {each["name"]: each for each in offer["own_tools"]}
        _playing = self

    @property
    def done(self) -> bool:
        return self._line.episode_over

    def tools(self, *, finish: bool = False) -> list[dict[str, Any]]:
        """The actions, then the Harness's own tools that are not denied, in OpenAI's format."""
        granted = [each for each in self._own.values() if not each["denied"]]
        offered = [*self._offer["actions"], *granted, *[self._offer["finish"]] * finish]
        fields = ("name", "description", "parameters")
        return [
            {"type": "function", "function": {name: copy.deepcopy(each[name]) for name in fields}}
            for each in offered
        ]

    def step(self, action: str, arguments: Any = None) -> str:
        """Calls one of `tools()`, and returns the observation. After the end it does nothing."""
        arguments = {} if arguments is None else _parsed(arguments)
        own = self._own.get(str(action))
        if own is None or own["denied"] or self.done:
            return str(self._line.ask("step", tool=action, arguments=arguments)["observation"])
        method = getattr(self._harness, own["method"])
        try:
            inspect.signature(method).bind(**arguments)
        except TypeError as error:
            return self._report(own, arguments, f"Error: Invalid arguments: {error}.", time.time())
        try:
            return _shown(method(**arguments))
        except ValueError as error:
            return f"Error: {error}"

    def _run_own(self, method: str, arguments: Mapping[str, Any], run: Callable[[], Any]) -> Any:
        own = next((each for each in self._own.values() if each["method"] == method), None)
        if own is None:
            return run()
        if own["denied"]:
            self._line.ask("step", tool=own["name"], arguments=arguments)
            return denial(own["denied"])
        started_at = time.time()
        try:
            result = run()
        except Exception as error:
            self._report(own, arguments, f"Error: {error}", started_at)
            raise
        self._report(own, arguments, _shown(result), started_at, failed=False)
        return result

    def _report(
        self, own: Frame, arguments: Any, result: str, started_at: float, *, failed: bool = True
    ) -> str:
        fields = {"arguments": arguments, "result": result, "seconds": time.time() - started_at}
        self._line.ask("report", tool=own["name"], failed=failed, **fields)
        return result


def call_own_tool(
    method: Callable[..., Any], harness: object, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Outside an episode a tool is a plain method."""

    def run() -> Any:
        return method(harness, *args, **kwargs)

    if _playing is None:
        return run()
    _, *arguments = inspect.signature(method).bind(harness, *args, **kwargs).arguments.items()
    return _playing._run_own(method.__name__, dict(arguments), run)


def denial(reason: str) -> dict[str, str]:
    return {"error": "denied", "reason": reason}


def _shown(result: object) -> str:
    return "" if result is None else to_text(to_jsonable(result))


def _parsed(arguments: Any) -> Any:
    if not isinstance(arguments, str):
        return arguments
    try:
        return json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return arguments
