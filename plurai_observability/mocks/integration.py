"""How the core asks agent frameworks for what only they know, without naming any of them.

The integrations that we ship are listed in `integrations/__init__.py`. Another package adds one
with an entry point in the group below, named after the package that it serves.
"""

import functools
import importlib
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from plurai_observability.mocks.errors import Failure, MockToolError
from plurai_observability.records.config import BenchConfig, ToolMode
from plurai_observability.records.events import AgentSpan, Message, ToolEvent
from plurai_observability.util.on_import import before_import

if TYPE_CHECKING:
    from plurai_observability.mocks.adapted import AdaptedConversation
    from plurai_observability.mocks.listing import ToolListing

GROUP = "plurai_observability.integrations"

ErrorKind = Literal["pause", "provider", "bad_request", "step_limit", "missing_input", "tool_error"]
"""What an exception means.

- `pause`: no failure. The framework raises it to ask the user, or to hand over to another agent.
- `provider`: the model's provider failed, which does not count against the agent.
- `bad_request`: the provider rightly refused the agent's request.
- `step_limit`: the framework stopped an agent that took too many steps.
- `tool_error`: the framework's own way for a tool to fail, which a mock may use too.
- `missing_input`: the agent read a key that its input did not have.
"""

SpanFinder = Callable[[], list[AgentSpan] | None]


@dataclass
class Returned:
    """What an agent returned, taken out of its framework's own wrapper."""

    value: Any
    """Anything that `invoke_agent` may return without an integration."""
    state: dict[str, Any] = field(default_factory=dict)
    """JSON data to add to the agent's state, such as an `interrupt`."""


class Integration:
    """Subclass it and override what the framework needs. None always means "not mine".

    It is built with no arguments, once in a process, and only if the agent imports its package.
    """

    def start(self, config: BenchConfig) -> None:
        """Called in a child, possibly just before the package's own code runs.

        So do not import the package here: patch it with `after_import`.
        """

    def preloaded(self) -> Collection[str]:
        """The libraries that may be imported once, before children are forked. `*` is a wildcard.

        Only those of their modules are imported that the first child used, in its turns too.
        """
        return ()

    def is_agent(self, value: object) -> bool:
        """Whether `converse` can play it. Go by its type, and never call it."""
        return False

    async def converse(self, agent: Any, history: list[Message]) -> "AdaptedConversation":
        """Begins one trial's conversation, after the chat messages of its `resume_seed`."""
        raise NotImplementedError

    async def list_tools(self, agent: Any) -> "ToolListing | None":
        """The tools of an agent that `is_agent` knows, for `plurai init`. Call no model or tool."""
        return None

    def tool_name(self, tool: object) -> str | None:
        """The name of one of the framework's tool objects."""
        return None

    def argument_names(self, tool: Any) -> Collection[str] | None:
        """Every argument that a model may give a tool that `tool_name` knows, if that is fixed."""
        return None

    def route_tool(self, tool: Any, mode: ToolMode, failure: Failure | None, *, copy: bool) -> Any:
        """Sends the calls of a tool that `tool_name` knows to the mock engine, and returns it.

        With `copy`, the tool that was given stays as it is.
        """
        raise NotImplementedError

    def gates_tool(self, name: str) -> bool:
        """Whether the agent has a tool object of this name, whose calls reach the tool gate.

        An integration that says so asks `tool_gate.mode_now` before each real body, and lets the
        framework's hand-offs and output tools run.
        """
        return False

    def current_agent(self) -> str | None:
        """The name of the agent whose code is running, where there may be several."""
        return None

    def tool_error(self, tool: Any, error: MockToolError) -> Exception | None:
        """What the real `tool` would raise in place of `error`, for the framework to catch."""
        return None

    def read_return(self, value: object, seen: Sequence[ToolEvent]) -> Returned | None:
        """Unwraps what `invoke_agent` returned. `seen` is what the mock engine has recorded."""
        return None

    def classify(self, error: BaseException) -> ErrorKind | None:
        return None

    def take_spans(self) -> list[AgentSpan]:
        """The spans that the agent has made itself since the last call."""
        return []

    def follow_spans(self, find: SpanFinder) -> None:
        """For a `Recorder`: adds the application's spans to the list that `find` gives.

        Ask `find` as each span starts. Like `start`, this must not import the package.
        """


_registered: dict[str, str] | None = None


def registered() -> dict[str, str]:
    """The integrations of other packages, as `module:Class` by the package that each serves."""
    global _registered
    if _registered is None:
        from importlib.metadata import entry_points

        _registered = {point.name: point.value for point in entry_points(group=GROUP)}
    return _registered


def start_integrations(config: BenchConfig, of_others: dict[str, str]) -> None:
    """Starts each integration in this child as soon as the agent imports its package."""
    use_registered(of_others)
    for package, reference in _references().items():
        before_import(package, functools.partial(_start, reference, config))


@functools.cache
def follow_spans(find: SpanFinder) -> None:
    """Has each integration follow a live application's spans, once its package is imported."""
    for package, reference in _references().items():
        before_import(package, functools.partial(_follow_spans, reference, find))


def use_registered(of_others: dict[str, str] | None) -> None:
    """Spares a child the search for entry points, which the runner has made."""
    global _registered
    _registered = of_others


def in_use() -> list[Integration]:
    """The integrations whose package has been imported."""
    return [_load(name) for package, name in _references().items() if package in sys.modules]


def classify(error: BaseException) -> ErrorKind | None:
    return next(filter(None, (each.classify(error) for each in in_use())), None)


def current_agent() -> str | None:
    return next(filter(None, (each.current_agent() for each in in_use())), None)


def owner_of(tool: object) -> tuple[Integration, str] | None:
    """The integration that knows this tool object, and the tool's name."""
    return next(((each, name) for each in in_use() if (name := each.tool_name(tool))), None)


def read_return(value: object, seen: Sequence[ToolEvent]) -> Returned:
    unwrapped = (each.read_return(value, seen) for each in in_use())
    return next(filter(None, unwrapped), None) or Returned(value)


def take_spans() -> list[AgentSpan]:
    return [span for each in in_use() for span in each.take_spans()]


@functools.cache
def built_in() -> Any:
    """The tables in `integrations/__init__.py`. That folder builds on this one, so it is named."""
    return importlib.import_module("plurai_observability.integrations")


def _references() -> dict[str, str]:
    ours: dict[str, str] = built_in().BUILT_IN
    return ours | registered()


def _start(reference: str, config: BenchConfig) -> None:
    _load(reference).start(config)


def _follow_spans(reference: str, find: SpanFinder) -> None:
    _load(reference).follow_spans(find)


@functools.cache
def _load(reference: str) -> Integration:
    module, _, name = reference.partition(":")
    integration: Integration = getattr(importlib.import_module(module), name)()
    return integration
