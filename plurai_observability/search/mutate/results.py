"""What `plurai mutate` found."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(kw_only=True)
class Entry:
    """A mutant, or under `skipped` a trial that gave none."""

    scenario_id: str
    trial: int | None = None
    kind: str | None = None
    tool: str | None = None
    description: str = ""
    reason: str = ""
    """The eval that killed it, or why it was not decided."""
    eval: dict[str, Any] | None = None
    """For a survivor, an eval that would catch it."""
    eval_checked: bool = False
    """That eval was seen to fail the mutant and to pass the trial."""


@dataclass
class Results:
    survivors: list[Entry] = field(default_factory=list)
    killed: list[Entry] = field(default_factory=list)
    undecided: list[Entry] = field(default_factory=list)
    skipped: list[Entry] = field(default_factory=list)
    discarded: int = 0
    """Mutants that left the same world as their trial."""
