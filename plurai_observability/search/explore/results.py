"""What an exploration found, as `exploration.json` in its run folder keeps it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from plurai_observability.records.events import from_fields
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import dumps_indented, loads

RESULTS_FILE = "exploration.json"
FINDINGS_FILE = "findings.yaml"

Outcome = Literal["coped", "finding", "unconfirmed", "unscored"]


@dataclass(kw_only=True)
class Finding:
    """One cause, shown by the variant with the fewest faults."""

    kind: str
    sentence: str
    detail: str
    scenario_id: str
    trial: int
    variant_id: str
    inject: list[dict[str, Any]]
    evals: list[dict[str, Any]]
    """Those that were derived for the variant."""
    variants: int
    """How many showed this cause."""
    world_changes: list[str] = field(default_factory=list)
    """For a write too many: each field that ends otherwise than in the unbroken trial."""


@dataclass(kw_only=True)
class PlayedVariant:
    """A cell of the grid of calls against faults."""

    variant_id: str
    scenario_id: str
    trial: int
    earlier: list[str]
    """The faults before the last one, in words."""
    target: str
    call: int
    fault: str
    outcome: Outcome
    note: str = ""


@dataclass(kw_only=True)
class Exploration:
    depth: int
    findings: list[Finding] = field(default_factory=list)
    unconfirmed: list[str] = field(default_factory=list)
    """What went wrong once, but not when it was played again, or also with no fault."""
    variants: list[PlayedVariant] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each scenario that was not explored was not."""
    real_tools: list[str] = field(default_factory=list)
    """Those that were called and left unbroken, because they are not mocked."""
    planted: int = 0
    """The planted instructions that the agent read."""
    obeyed: int = 0
    model_calls: int = 0
    """The agent's, in every trial but the unbroken ones. An injected answer is not counted."""
    replayed_calls: int = 0
    complete: bool = False
    """Nothing was left unplayed, or lost to a provider."""

    def write(self, folder: Path) -> None:
        (folder / RESULTS_FILE).write_bytes(dumps_indented(self))

    @classmethod
    def read(cls, folder: Path) -> "Exploration | None":
        """None for a run that explored nothing."""
        try:
            read = from_fields(cls, loads((folder / RESULTS_FILE).read_bytes()))
            read.findings = [from_fields(Finding, each) for each in vars(read)["findings"]]
            read.variants = [from_fields(PlayedVariant, each) for each in vars(read)["variants"]]
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError) as error:
            raise UsageError(
                f"Cannot read {folder / RESULTS_FILE}: {error}. To write it again, run "
                "plurai explore with --resume, and this folder as --out."
            ) from None
        return read
