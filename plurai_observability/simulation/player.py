"""Plays a bench's trials."""

import hashlib
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from plurai_observability.records.events import Event
from plurai_observability.records.trials import DatasetItem, RunKind, TrialStart, stable_id
from plurai_observability.runner.options import DEFAULT_BENCH, RunOptions, TrialLimits
from plurai_observability.runner.player import PlayedAttempt
from plurai_observability.simulation.conversation import Conversation
from plurai_observability.simulation.setup import (
    LoadedBench,
    find_harness,
    open_backend,
    open_bench,
)

if TYPE_CHECKING:
    from plurai_observability.settings.settings import Settings


class BenchPlayer:
    kind: RunKind = "bench"

    def __init__(self, source: Path, bench: LoadedBench, limits: TrialLimits) -> None:
        self.source = source
        self.items: Sequence[DatasetItem] = bench.catalog.items
        self.redactor = bench.redactor
        self._bench = bench
        self.limits = limits

    def fingerprint(self) -> dict[str, str]:
        """Covers the user's modules that the harness imports, the agent's among them."""
        bench = self._bench
        return {
            "the scenarios, their worlds or their evals": bench.catalog.fingerprint,
            "plurai.config.yaml": stable_id(bench.config),
        } | {
            f"the module {name}": hashlib.sha256(Path(file).read_bytes()).hexdigest()
            for name, file in bench.harness.own_files.items()
            if Path(file).is_file()
        }

    def used_files(self) -> Iterable[Path]:
        yield from filter(Path.is_file, map(Path, self._bench.harness.own_files.values()))
        # A served backend keeps the scenarios' files to itself.
        if files := getattr(self._bench.backend, "bench", None):
            yield from files.data_files

    async def play(self, start: TrialStart, on_event: Callable[[Event], None]) -> PlayedAttempt:
        conversation = Conversation(self._bench, start, self.limits, on_event)
        return PlayedAttempt(
            await conversation.play(), conversation.printed, failure=conversation.failure
        )


@asynccontextmanager
async def open_bench_player(
    options: RunOptions, settings: "Settings", on_note: Callable[[str], None]
) -> AsyncIterator[BenchPlayer]:
    harness = find_harness(options.path or DEFAULT_BENCH)
    async with (
        open_backend(harness.parent, settings) as backend,
        open_bench(
            harness,
            backend,
            options.selection(),
            settings,
            on_note=on_note,
            isolation=options.settled("isolation"),
        ) as bench,
    ):
        yield BenchPlayer(harness.resolve(), bench, options.limits())
