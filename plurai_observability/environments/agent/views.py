"""What a Harness is given: views of the Task, the Agent and the Environment.

They hold nothing that the Agent may not know, and reach the rest through requests to the runner.
"""

import copy
import inspect
import json
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from plurai_observability.environments.frames import (
    AskModel,
    AskStep,
    HarnessRequest,
    HarnessTool,
    ReportOwnCall,
    RunnerReply,
    ToolListing,
)
from plurai_observability.process.channel import Channel
from plurai_observability.records.events import Message
from plurai_observability.util.json import to_jsonable, to_text

_playing: "EnvironmentView | None" = None


class RunnerClient:
    """Sends a Harness's requests to the runner, one at a time, from any of its threads."""

    def __init__(self, channel: Channel) -> None:
        self.episode_over = False
        self._channel = channel
        self._lock = threading.Lock()

    def ask(self, request: HarnessRequest) -> RunnerReply:
        frame = {"op": "done"} | {name: to_jsonable(value) for name, value in request.items()}
        with self._lock:
            self._channel.send(frame)
            reply = cast(RunnerReply | None, self._channel.receive())
        if reply is None:
            os._exit(1)
        self.episode_over = reply["over"]
        return reply

    def close(self) -> None:
        """Keeps the lock for good, so that a thread which outlives `run` can send nothing."""
        self._lock.acquire()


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
    def __init__(
        self, runner: RunnerClient, name: str, model: str | None, instructions: str
    ) -> None:
        self.name = name
        self.model = model
        self.instructions = instructions
        self._runner = runner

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
        answer = self._runner.ask(
            AskModel(ask="model", messages=messages, tools=tools or [], max_tokens=max_tokens)
        )
        if "refused" in answer:
            raise RuntimeError(answer["refused"])
        message = answer["message"]
        calls = [
            ToolCall(call["id"], call["function"]["name"], _parsed(call["function"]["arguments"]))
            for call in message.get("tool_calls") or ()
        ]
        return Completion(message.get("content") or "", calls, message)


class EnvironmentView:
    def __init__(self, runner: RunnerClient, harness: object, listing: ToolListing) -> None:
        global _playing
        self.unavailable: dict[str, str] = dict(listing["unavailable"])
        """Each capability and Harness tool that is taken away here, with the reason."""
        self._runner = runner
        self._harness = harness
        self._listing = listing
        self._own = {each["name"]: each for each in listing["own_tools"]}
        _playing = self

    @property
    def done(self) -> bool:
        return self._runner.episode_over

    def tools(self, *, finish: bool = False) -> list[dict[str, Any]]:
        """The actions, then the Harness's own tools that are not denied, in OpenAI's format."""
        granted = [each for each in self._own.values() if not each["denied"]]
        offered: list[Mapping[str, Any]] = [*self._listing["actions"], *granted]
        if finish:
            offered.append(self._listing["finish"])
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
            return self._runner.ask(AskStep(ask="step", tool=action, arguments=arguments))[
                "observation"
            ]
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
            self._runner.ask(AskStep(ask="step", tool=own["name"], arguments=arguments))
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
        self,
        own: HarnessTool,
        arguments: Any,
        result: str,
        started_at: float,
        *,
        failed: bool = True,
    ) -> str:
        self._runner.ask(
            ReportOwnCall(
                ask="report",
                tool=own["name"],
                arguments=arguments,
                result=result,
                failed=failed,
                seconds=time.time() - started_at,
            )
        )
        return result


def call_own_tool(
    method: Callable[..., Any], harness: object, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Runs a `@tool` method under the episode's policy. Outside an episode it just runs."""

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
