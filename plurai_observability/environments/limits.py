"""The limits of an episode, and the reasons for which one ends."""

from dataclasses import dataclass
from typing import Literal

from plurai_observability.environments.checking import require_positive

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


@dataclass(kw_only=True)
class Limits:
    max_steps: int = 100
    """Always set, so that a model which never stops cannot run up a bill."""
    max_turns: int | None = None
    """Model calls."""
    max_seconds: float | None = None

    def __post_init__(self) -> None:
        require_positive("max_steps", self.max_steps, whole=True)
        if self.max_turns is not None:
            require_positive("max_turns", self.max_turns, whole=True)
        if self.max_seconds is not None:
            require_positive("max_seconds", self.max_seconds)
