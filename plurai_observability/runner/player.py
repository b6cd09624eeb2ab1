"""The `Player` protocol, by which the scheduler plays a bench and a Benchmark alike."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from plurai_observability.process.agent_files import AgentFiles
from plurai_observability.records.events import Event, FaultEvent
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import (
    DatasetItem,
    RunKind,
    TrialResult,
    TrialStart,
)
from plurai_observability.runner.options import RunOptions, TrialLimits
from plurai_observability.util.errors import UsageError


@dataclass(kw_only=True)
class HookFailure:
    """A hook raised, hung or took its process down."""

    fault: FaultEvent
    cause: str
    """`raised`, `recursion_limit`, `turn_timeout`, `scenario_time_budget` or `process_died`."""
    during_setup: bool
    called_a_mock: bool = False


@dataclass
class PlayedAttempt:
    result: TrialResult
    printed: str = ""
    started_at: float | None = None
    """When it really began, if it waited in a queue or another machine's clock timed it."""
    failure: HookFailure | None = None


class SeveralRuns(UsageError):
    """The path describes a run for each of several Agents. Nothing has been played."""

    def __init__(self, message: str, runs: Sequence[RunOptions]) -> None:
        super().__init__(message)
        self.runs = runs


class NotABenchmark(Exception):
    """Importing the file showed that it is a bench's harness."""


class Player(Protocol):
    """One that follows which files its agent reads also has `agent_files`."""

    kind: RunKind
    limits: TrialLimits
    source: Path
    """The file that `--resume` opens again."""
    items: Sequence[DatasetItem]
    redactor: Redactor

    def fingerprint(self) -> dict[str, str]:
        """A digest of each part that must not change before `--resume`, by its description."""

    def used_files(self) -> Iterable[Path]:
        """The files outside the folder of `source` that another machine needs."""

    async def play(self, start: TrialStart, on_event: Callable[[Event], None]) -> PlayedAttempt:
        """Plays one attempt. Calls may overlap. An error stops the run, and stores no trial."""


def files_of(player: Player) -> AgentFiles | None:
    return getattr(player, "agent_files", None)
