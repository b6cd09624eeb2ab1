"""One whole check. It writes no run folder and builds no sink."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from plurai_observability.authoring.checking import smoke, traps
from plurai_observability.authoring.checking.findings import Finding
from plurai_observability.authoring.checking.source import Source
from plurai_observability.records.config import HarnessInfo
from plurai_observability.records.scenarios import Catalog, Selection
from plurai_observability.records.trials import DatasetItem, FinishedTrial
from plurai_observability.runner.options import TrialLimits, new_run_id
from plurai_observability.runner.trials import MemoryLog, TrialSpec, play_trial
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.files.config import load_config
from plurai_observability.simulation.player import BenchPlayer
from plurai_observability.simulation.setup import (
    HarnessRefused,
    LoadedBench,
    open_backend,
    open_bench,
    refusals,
    warnings,
)


@dataclass(kw_only=True)
class Checkup:
    harness: Path
    settings: Settings
    selection: Selection
    limits: TrialLimits
    on_finding: Callable[[Finding], None]
    on_playing: Callable[[DatasetItem], None]

    async def execute(self) -> FinishedTrial | None:
        """None if an error prevented the smoke run. Raises UsageError for unreadable files."""
        for warning in self.settings.warnings():
            self.on_finding(Finding("warning", warning))
        async with AsyncExitStack() as stack:
            backend = await stack.enter_async_context(
                open_backend(self.harness.parent, self.settings)
            )
            # The warnings that a run would print are gathered below, for a refused bench too.
            opening = open_bench(
                self.harness, backend, self.selection, self.settings, on_note=lambda note: None
            )
            try:
                bench = await stack.enter_async_context(opening)
            except HarnessRefused as refused:
                if refused.harness is not None:
                    self._read(refused.harness, await backend.catalog(self.selection))
                else:
                    self.on_finding(Finding("error", str(refused)))
                    if hint := smoke.env_hint(Source(self.harness, ())):
                        self.on_finding(Finding("note", hint))
                return None
            source = self._read(bench.harness, bench.catalog)
            return None if source is None else await self._play(bench, source)

    def _read(self, info: HarnessInfo, catalog: Catalog) -> Source | None:
        """Reports what shows without playing. None if that limits out the smoke run."""
        config = load_config(self.harness.parent)
        source = Source(self.harness, info.own_files.values())
        findings = [
            *(Finding("error", text) for text in refusals(info, config, catalog)),
            *traps.nested_loops(source),
            *(Finding("warning", text) for text in warnings(info, config, catalog)),
            *traps.unanswered_tools(info, catalog),
            *traps.unmatchable_arguments(info, catalog),
            *traps.lost_history(source, config, catalog),
        ]
        for finding in findings:
            self.on_finding(finding)
        return None if any(finding.level == "error" for finding in findings) else source

    async def _play(self, bench: LoadedBench, source: Source) -> FinishedTrial:
        # A script costs no model calls of ours.
        item = min(bench.catalog.items, key=lambda item: "goal" in item.input.get("user", ()))
        self.on_playing(item)
        played = await play_trial(
            BenchPlayer(self.harness, bench, self.limits),
            TrialSpec(item),
            run_id=new_run_id(),
            open_log=lambda start: MemoryLog(start, bench.redactor),
        )
        trial = played.attempts[-1]
        for finding in (*smoke.outcome(trial, source), *smoke.tool_use(trial, bench)):
            self.on_finding(finding)
        return trial
