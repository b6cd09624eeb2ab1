"""What inspecting an agent finds. It crosses from the child process as JSON."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(kw_only=True)
class Target:
    """Where the agent is."""

    module: str
    attribute: str
    """May be dotted. Empty when none was named."""
    roots: list[str]
    """Folders for the front of `sys.path`."""


@dataclass(kw_only=True)
class Holder:
    """A module's variable, or an entry of one, that holds a plain function."""

    module: str
    variable: str
    key: str | int | None = None


@dataclass(kw_only=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """The JSON Schema that the model is shown."""
    returns: str | None = None
    module: str | None = None
    function: str | None = None
    holders: list[Holder] = field(default_factory=list)
    """Empty for a LangChain tool, which is routed wherever it is held."""


@dataclass(kw_only=True)
class Agent:
    target: Target
    build: Literal["ready", "call", "await", "enter", "enter_async"] = "ready"
    """How the target gives a graph."""
    takes_config: bool = False
    needs_compiling: bool = False
    is_async: bool = False
    checkpointer: str | None = None
    """The class of the graph's own."""
    outside_store: str | None = None
    """The class of its store, unless that is in memory."""
    history: Literal["appends", "replaces"] | None = None
    """What input does to the state's `messages`. None when it has none."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The type of each other input."""
    context: dict[str, str] = field(default_factory=dict)
    required_context: list[str] = field(default_factory=list)
    asks_for_decisions: bool = False
    """It uses LangChain's approval middleware, which is resumed with a list of decisions."""
    tools: list[Tool] = field(default_factory=list)
    offered_only: list[str] = field(default_factory=list)
    """Tools that the model is shown, and for which no code was found."""
