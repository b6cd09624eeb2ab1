"""A Benchmark and its Agents as plain data, for the runner, which never imports their file."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from plurai_observability.environments.frames import DeclaredTool, PackedHarness
from plurai_observability.environments.policy import HarnessPolicy, Limits
from plurai_observability.environments.runtimes.spec import Runtime

if TYPE_CHECKING:
    from plurai_observability.evals.faults import Inject
    from plurai_observability.evals.spec import Eval


@dataclass(kw_only=True)
class TaskOutline:
    id: str
    instructions: str
    initial_state: dict[str, Any]
    tags: list[str]
    scorers: list[str]
    """The names of the Verifiers that have a `score`."""
    limits: Limits
    runtime: Runtime
    policy: HarnessPolicy
    evals: "list[Eval]" = field(default_factory=list)
    inject: "list[Inject]" = field(default_factory=list)
    tools: dict[str, dict[str, str] | None] = field(default_factory=dict)
    """For evals: each tool, with the types of its parameters where it can take no others."""

    def identity(self) -> dict[str, Any]:
        """What must not change before `--resume`. Stored runs hold a digest of exactly this."""
        runtime = vars(self.runtime) | {"kind": self.runtime.kind or "local"}
        fields = vars(self) | {"runtime": runtime, "tools": None}
        return {k: v for k, v in fields.items() if v or k not in ("evals", "inject", "tools")}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "TaskOutline":
        kinds = {"limits": Limits, "runtime": Runtime, "policy": HarnessPolicy}
        return cls(**data | {name: kind(**data[name]) for name, kind in kinds.items()})


@dataclass(kw_only=True)
class AgentOutline:
    name: str
    instructions: str
    endpoint: dict[str, Any] = field(repr=False)
    """The fields of the model layer's Endpoint. `model` may be None."""
    harness: str
    built_in: bool
    native_loop: bool
    capabilities: list[str]
    tools: list[DeclaredTool]
    content_hash: str
    whole_folder_hashed: bool
    packed: PackedHarness | None = None
    """Set if a Task may have an isolated Runtime, unless `unpackable` says why packing failed."""
    unpackable: str | None = None

    @property
    def runs_own_code(self) -> bool:
        """False for the native loop with no tools of its own, which only calls the runner."""
        return not self.native_loop or bool(self.tools)

    @property
    def is_vendors(self) -> bool:
        return self.built_in and not self.native_loop

    def runtime_for(self, task: TaskOutline) -> Runtime:
        return task.runtime.settled(own_code=self.runs_own_code, vendors=self.is_vendors)
