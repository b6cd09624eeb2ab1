"""What the scheduler plays trials with, whatever describes them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from plurai_observability.records.errors import UsageError
from plurai_observability.records.events import Event
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import DatasetItem, TrialResult, TrialStart
from plurai_observability.runner.episodes import defines_benchmark

if TYPE_CHECKING:
    from plurai_observability.bridge.settings import Settings
    from plurai_observability.runner.options import RunOptions


@dataclass
class Outcome:
    result: TrialResult
    """When it is `superseded`, the scheduler plays the next attempt."""
    printed: str = ""
    started_at: float | None = None
    """When it really began, if it waited in a queue or another machine's clock timed it."""


class SeveralRuns(UsageError):
    """The path describes a run for each of several Agents. Nothing has been played."""

    def __init__(self, message: str, runs: "Sequence[RunOptions]") -> None:
        super().__init__(message)
        self.runs = runs


class Player(Protocol):
    source: Path
    """The file that `--resume` opens again."""
    items: Sequence[DatasetItem]
    redactor: Redactor

    def fingerprint(self) -> dict[str, str]:
        """A digest of each part that must not change before `--resume`, by its description."""

    def used_files(self) -> Iterable[Path]:
        """Those that another machine needs, beside the folder of `source`."""

    async def play(self, start: TrialStart, on_event: Callable[[Event], None]) -> Outcome:
        """Calls may overlap. What it raises stops the run, and leaves the trial unplayed."""


def open_player(
    options: "RunOptions", settings: "Settings", on_note: Callable[[str], None]
) -> AbstractAsyncContextManager[Player]:
    """Entering it raises UsageError for what cannot be played as selected."""
    if options.path and defines_benchmark(options.path):
        from plurai_observability.runner.episodes.player import open_episode_player

        return open_episode_player(options, settings, on_note)
    if options.agent:
        raise UsageError("--agent chooses among a Benchmark's Agents. Leave it out for a bench.")
    from plurai_observability.runner.bench_player import open_bench_player

    return open_bench_player(options, settings, on_note)
