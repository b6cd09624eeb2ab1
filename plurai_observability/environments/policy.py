"""What an Environment allows a Harness: its capabilities, and the limits of an episode.

A policy only ever takes capabilities away.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from plurai_observability.environments.checking import list_of, require_one_of, require_positive
from plurai_observability.environments.runtimes.spec import Runtime
from plurai_observability.util.errors import UsageError

CAPABILITIES = (
    "shell",
    "file_read",
    "file_edit",
    "code_execution",
    "web_search",
    "browser",
    "network_fetch",
    "mcp",
    "subagents",
    "persistence",
)
_REMOVED_BY_NETWORK = {
    "no-network": ("none", ("web_search", "browser", "network_fetch", "mcp")),
    "allowlist": ("allowlist", ("web_search", "browser")),
    "open": ("open", ()),
}
StopReason = Literal[
    "terminated",
    "max_steps",
    "max_turns",
    "max_seconds",
    "finished",
    "replied",
    "agent_error",
    "timed_out",
    "app_error",
    "runtime_error",
    "provider_error",
]
TRUNCATIONS = ("max_steps", "max_turns", "max_seconds")
SCORED_STOPS = ("terminated", "finished", "replied", *TRUNCATIONS)
"""Those for which nothing went wrong, so that the Verifiers decide the trial."""


def capabilities_in(name: str, values: object) -> list[str]:
    """Checks the capabilities that a user listed, and returns them in the standard order."""
    listed = list_of(name, values, str)
    for value in listed:
        require_one_of(f"A capability in {name}", value, CAPABILITIES)
    return [capability for capability in CAPABILITIES if capability in listed]


@dataclass(kw_only=True)
class HarnessPolicy:
    mode: Literal["allow_all", "allowlist"] = "allow_all"
    allowed_harnesses: Sequence[str] = ()
    denied_capabilities: Sequence[str] = ()
    allowed_capabilities: Sequence[str] | None = None

    def __post_init__(self) -> None:
        require_one_of("The policy's mode", self.mode, ("allow_all", "allowlist"))
        self.allowed_harnesses = list_of("allowed_harnesses", self.allowed_harnesses, str)
        if self.allowed_harnesses and self.mode != "allowlist":
            raise UsageError('allowed_harnesses has no effect without "mode": "allowlist". Add it.')
        self.denied_capabilities = capabilities_in("denied_capabilities", self.denied_capabilities)
        if (allowed := self.allowed_capabilities) is not None:
            self.allowed_capabilities = capabilities_in("allowed_capabilities", allowed)

    def admit(self, harness: str, task_id: str) -> None:
        if self.mode == "allowlist" and harness not in self.allowed_harnesses:
            raise UsageError(
                f"The Environment of the Task {task_id!r} does not allow the Harness {harness!r}. "
                f"Its allowed_harnesses are: {', '.join(self.allowed_harnesses) or 'none'}. "
                f"Use one of those, or add {harness!r} to the list."
            )

    def removals(self, runtime: Runtime) -> dict[str, str]:
        """Each capability that no Harness keeps here, with the reason."""
        network, offline = _REMOVED_BY_NETWORK[runtime.network]
        allowed = self.allowed_capabilities
        causes = (
            (self.denied_capabilities, "harness_policy lists it in denied_capabilities"),
            (
                [] if allowed is None else set(CAPABILITIES) - set(allowed),
                "harness_policy leaves it out of allowed_capabilities",
            ),
            (offline, f"network={network}"),
            (["file_edit"] if runtime.read_only_root else [], "read_only_root=true"),
        )
        reasons = {
            capability: [f"Environment {why}" for removed, why in causes if capability in removed]
            for capability in CAPABILITIES
        }
        return {capability: " and ".join(why) for capability, why in reasons.items() if why}


def grant(declared: Sequence[str], removals: Mapping[str, str]) -> dict[str, Any]:
    """Splits a Harness's capabilities into granted and denied, as a receipt shows them."""
    return {
        "declared": list(declared),
        "granted": [capability for capability in declared if capability not in removals],
        "denied": {name: reason for name, reason in removals.items() if name in declared},
    }


@dataclass(kw_only=True)
class Limits:
    max_steps: int = 100
    """Always set, so that a model which never stops cannot run up a bill."""
    max_turns: int | None = None
    """The most calls that the Agent may make to its model."""
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        require_positive("max_steps", self.max_steps, whole=True)
        if self.max_turns is not None:
            require_positive("max_turns", self.max_turns, whole=True)
        if self.max_seconds is not None:
            require_positive("max_seconds", self.max_seconds)
