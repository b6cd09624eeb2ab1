"""`plurai.config.yaml` as plain data, which the child can use without importing pydantic."""

from dataclasses import dataclass, field
from typing import Any, Literal

from plurai_observability.records.scenarios import Shape

ToolMode = Literal["mock", "observe", "real", "model"]
ErrorChannel = Literal["raises", "returns"]


@dataclass(kw_only=True)
class ToolDescriptor:
    """What a tool takes, returns, reads and writes: one `tools.<name>.descriptor` block."""

    description: str
    original_module: str | None = None
    original_function: str | None = None
    reads_from: list[str] = field(default_factory=list)
    writes_to: list[str] = field(default_factory=list)
    stateful: bool = False
    args: dict[str, Any] = field(default_factory=dict)
    returns: Any = None
    agent_usage: Any = None
    business_rules: list[str] = field(default_factory=list)
    post_conditions: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.writes_to and not self.post_conditions:
            raise ValueError(
                "a descriptor with writes_to must say what holds after the call: "
                "add post_conditions, a list of statements"
            )


@dataclass(kw_only=True)
class CodeAction:
    """How code that the agent runs reaches a tool: one `tools.<name>.code` block."""

    python: str | None = None
    """A function's dotted name, from its package down."""
    awaited: bool = False
    """The real function is `async`."""
    command: str | None = None
    """A program's name."""


@dataclass(kw_only=True)
class ToolConfig:
    mode: ToolMode = "mock"
    error_channel: ErrorChannel = "raises"
    descriptor: ToolDescriptor | None = None
    code: CodeAction | None = None


@dataclass(kw_only=True)
class AgentIo:
    input: list[Literal["text", "file"]] = field(default_factory=lambda: ["text"])
    may_open: bool = False
    channels: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class ContextValue:
    inject: Literal["payload", "request"] = "payload"


@dataclass(kw_only=True)
class AgentConfig:
    io: AgentIo = field(default_factory=AgentIo)
    context: dict[str, ContextValue] = field(default_factory=dict)
    tracing: bool = False


@dataclass(kw_only=True)
class EntityType:
    fields: dict[str, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class WorldConfig:
    owner: Literal["mock", "agent", "external"] = "mock"
    owned_types: list[str] = field(default_factory=list)
    entity_types: dict[str, EntityType] = field(default_factory=dict)


@dataclass(kw_only=True)
class CacheConfig:
    ignore: list[str] = field(default_factory=list)
    """Patterns for the parts of a prompt, such as a date, that a replay need not find again."""


@dataclass(kw_only=True)
class BenchConfig:
    shape: Shape | None = None
    """None is undeclared, which plays as a dialog."""
    agent: AgentConfig = field(default_factory=AgentConfig)
    world_state: WorldConfig = field(default_factory=WorldConfig)
    tools: dict[str, ToolConfig] = field(default_factory=dict)
    redact: list[str] = field(default_factory=list)
    preload: list[str] | None = None
    unlisted_tools: Literal["stop", "real"] | None = None
    """None is `stop` in a bench that mocks any tool, and `real` in one that mocks none."""
    cache: CacheConfig = field(default_factory=CacheConfig)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "BenchConfig":
        """Rebuilds a config that was validated before it was sent."""
        config = cls(**data)
        config.cache = CacheConfig(**data["cache"])
        agent, world = data["agent"], data["world_state"]
        context = {name: ContextValue(**value) for name, value in agent["context"].items()}
        config.agent = AgentConfig(**agent | {"io": AgentIo(**agent["io"]), "context": context})
        types = {name: EntityType(**value) for name, value in world["entity_types"].items()}
        config.world_state = WorldConfig(**world | {"entity_types": types})
        config.tools = {
            name: ToolConfig(
                **tool
                | {"descriptor": (d := tool["descriptor"]) and ToolDescriptor(**d)}
                | {"code": (code := tool.get("code")) and CodeAction(**code)}
            )
            for name, tool in data["tools"].items()
        }
        return config


@dataclass(kw_only=True)
class HarnessInfo:
    """What the first child found when it imported the harness."""

    hooks: dict[str, list[int]]
    """Each hook, with the numbers of positional arguments that it can take."""
    tools: list[str]
    mocks: list[str]
    routed: dict[str, str]
    model_tools: dict[str, bool]
    """Those that a model plays, and whether each has a descriptor."""
    descriptors: dict[str, dict[str, Any]]
    own_files: dict[str, str]
    restores_history: bool = False
    parameters: dict[str, dict[str, str]] = field(default_factory=dict)
    """The type of each parameter, for the mocked tools that can take no others."""
