"""Plays a bench's trials."""

import hashlib
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from plurai_observability.records.events import Event
from plurai_observability.records.trials import DatasetItem, TrialStart, stable_id
from plurai_observability.runner.attempt import Attempt, Rules
from plurai_observability.runner.options import DEFAULT_BENCH, RunOptions
from plurai_observability.runner.players import Outcome
from plurai_observability.runner.stage import Stage, find_harness, open_backend, open_stage

if TYPE_CHECKING:
    from plurai_observability.bridge.settings import Settings


class BenchPlayer:
    def __init__(self, source: Path, stage: Stage, rules: Rules) -> None:
        self.source = source
        self.items: Sequence[DatasetItem] = stage.catalog.items
        self.redactor = stage.redactor
        self._stage = stage
        self._rules = rules

    def fingerprint(self) -> dict[str, str]:
        """Covers the user's modules that the harness imports, the agent's among them."""
        stage = self._stage
        return {
            "the scenarios, their worlds or their evals": stage.catalog.fingerprint,
            "plurai.config.yaml": stable_id(stage.config),
        } | {
            f"the module {name}": hashlib.sha256(Path(file).read_bytes()).hexdigest()
            for name, file in stage.harness.own_files.items()
            if Path(file).is_file()
        }

    def used_files(self) -> Iterable[Path]:
        yield from filter(Path.is_file, map(Path, self._stage.harness.own_files.values()))
        # A served backend keeps the scenarios' files to itself.
        if bench := getattr(self._stage.backend, "bench", None):
            yield from bench.data_files

    async def play(self, start: TrialStart, on_event: Callable[[Event], None]) -> Outcome:
        attempt = Attempt(self._stage, start, self._rules, on_event)
        return Outcome(await attempt.play(), attempt.printed)


@asynccontextmanager
async def open_bench_player(
    options: RunOptions, settings: "Settings", on_note: Callable[[str], None]
) -> AsyncIterator[BenchPlayer]:
    harness = find_harness(options.path or DEFAULT_BENCH)
    async with (
        open_backend(harness.parent, settings) as backend,
        open_stage(
            harness,
            backend,
            options.selection(),
            settings,
            on_note=on_note,
            isolation=options.settled("isolation"),
        ) as stage,
    ):
        yield BenchPlayer(harness.resolve(), stage, options.rules())
