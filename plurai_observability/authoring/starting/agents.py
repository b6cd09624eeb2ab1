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
    returns_its_errors: bool = False
    module: str | None = None
    function: str | None = None
    holders: list[Holder] = field(default_factory=list)
    """Empty for a framework's tool, which is routed wherever it is held."""
    is_served: bool = False
    """It came from `--mcp`, so its mock carries the schema that `plurai.mcp_url` serves."""


@dataclass(kw_only=True)
class Agent:
    target: Target | None = None
    """None for a bench that starts from MCP servers alone."""
    is_adapted: bool = False
    """Whether an integration knows it. If none does, the user writes `invoke_agent`."""
    build: Literal["ready", "call", "await", "enter", "enter_async"] = "ready"
    """How the target gives an agent."""
    takes_config: bool = False
    tools: list[Tool] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    # The rest describes a LangGraph graph.
    needs_compiling: bool = False
    is_pipeline: bool = False
    """Its state has no `messages`."""
    outside_store: bool = False
    """It has a store that is not in memory."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The type of each input but `messages`."""
    context: dict[str, str] = field(default_factory=dict)
    required_context: list[str] = field(default_factory=list)
