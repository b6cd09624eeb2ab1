"""Harnesses, which decide how an Agent plays, and the built-in tool loop.

This runs inside a Runtime, so it imports no third-party library.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

from plurai_observability.environments.agent import views
from plurai_observability.environments.agent.views import AgentView, EnvironmentView, TaskView
from plurai_observability.environments.callables import named_after_class
from plurai_observability.environments.checking import require_one_of, wrong
from plurai_observability.environments.policy import CAPABILITIES
from plurai_observability.records.events import Message
from plurai_observability.util.errors import UsageError

TOOL_MARK = "__plural_tool__"
MethodT = TypeVar("MethodT", bound=Callable[..., Any])


@dataclass
class HarnessResult:
    """What a Harness returns. It cannot add a score, a reward or an action."""

    response: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    """Kept with the trial, for people to read."""


class Harness:
    """The loop around a model. Override `run`, or keep the native loop and add `@tool` methods."""

    name: str = named_after_class("-")
    """What `allowed_harnesses` lists. By default the class's name, with hyphens."""
    capabilities: Sequence[str] = ()
    instructions: str = ""
    """For the native loop's system message."""

    def run(self, task: TaskView, agent: AgentView, environment: EnvironmentView) -> Any:
        """Returns a HarnessResult, or just the response. It may be async."""
        return HarnessResult(play_natively(task, agent, environment, self.instructions))


@overload
def tool(method: MethodT, /) -> MethodT: ...
@overload
def tool(*, capability: str | None = None) -> Callable[[MethodT], MethodT]: ...
def tool(method: Any = None, /, *, capability: str | None = None) -> Any:
    """Marks a Harness's method as a tool of its own, which runs in the Harness.

    Where its capability is denied it does not run, and returns `{"error": "denied", ...}`.
    A method that is named after a capability needs that one.
    """
    if capability is not None:
        require_one_of("A tool's capability", capability, CAPABILITIES)
    if method is None:
        return functools.partial(tool, capability=capability)
    if not inspect.isfunction(method):
        raise wrong("The argument of @tool", method, "Write @tool or @tool(capability=...).")
    if inspect.iscoroutinefunction(method):
        raise UsageError(f"The tool {method.__name__} is async. Make it a plain method.")

    @functools.wraps(method)
    def checked(harness: Harness, /, *args: Any, **kwargs: Any) -> Any:
        return views.call_own_tool(method, harness, args, kwargs)

    named = method.__name__ if method.__name__ in CAPABILITIES else None
    setattr(checked, TOOL_MARK, {"capability": capability or named})
    return checked


def play_natively(
    task: TaskView, agent: AgentView, environment: EnvironmentView, instructions: str
) -> str:
    """Calls the model and its tools until it replies or the episode ends. Returns its last text."""
    notice = unavailable_notice(environment)
    messages: list[Message] = []
    if system := paragraphs(instructions, agent.instructions, notice):
        messages.append({"role": "system", "content": system})
    messages.append({"role": "user", "content": paragraphs(task.instructions, task.observation)})
    tools = environment.tools(finish=True)
    while True:
        completion = agent.complete(messages, tools=tools)
        messages.append(completion.message)
        for call in completion.tool_calls:
            observation = environment.step(call.name, call.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": observation})
        if environment.done or not completion.tool_calls:
            return completion.text


def unavailable_notice(environment: EnvironmentView) -> str:
    reasons = environment.unavailable.items()
    return "\n".join(f"{name} is unavailable because {reason}." for name, reason in reasons)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
