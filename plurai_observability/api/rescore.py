"""Applies the present evals of a bench or a Benchmark to a stored run, as a new run."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from plurai_observability.api.run import Run
from plurai_observability.records.events import FaultEvent
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.scenarios import ModelUse, Played, Selection, TrialKey
from plurai_observability.records.status import deciding_fault, status_of_verdicts
from plurai_observability.records.trials import DatasetItem, FinishedTrial
from plurai_observability.runner.options import RESCORED_FROM, RunOptions, new_run_id
from plurai_observability.runner.progress import RunObserver
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.backend.protocol import Backend
from plurai_observability.simulation.files.config import load_config
from plurai_observability.simulation.setup import open_backend
from plurai_observability.store.database import RUNS_FOLDER, holds_run
from plurai_observability.store.locks import claim_folder
from plurai_observability.store.reader import RunStore, TrialRow
from plurai_observability.store.writer import RunWriter, create_run
from plurai_observability.util.errors import UsageError
from plurai_observability.util.wording import listed

_TRIALS_AT_ONCE = 8
_TRIALS_PER_COMMIT = 20
_Rescoring = Callable[[FinishedTrial], Awaitable[FinishedTrial]]


class Rescore(Run):
    """Of the options it reads `path` (the bench), `out`, `eval_set_id` and `cache`.

    A bench's harness is not imported, and no agent runs.
    """

    def __init__(
        self, old: RunStore, options: RunOptions, settings: Settings, observer: RunObserver
    ) -> None:
        if options.out is not None and holds_run(options.out):
            raise UsageError(f"{options.out} already holds a run. Name another --out.")
        super().__init__(options, settings, observer)
        self._old = old
        self._eval_set_id = options.eval_set_id or old.info.options.get("eval_set_id")
        self._cache = options.cache or "off"

    async def _play(self) -> None:
        if self._old.info.kind == "benchmark":
            from plurai_observability.environments.play.rescoring import open_episode_rescorer

            note = self._observer.note
            async with open_episode_rescorer(self._old, self._options, self._settings, note) as it:
                await self._write(it.source, it.items, it.redactor, it.rescored)
            return
        bench = self._find_bench()
        redactor = Redactor(self._settings.secrets(), load_config(bench).redact)
        async with open_backend(bench, self._settings) as backend:
            harness = bench.resolve() / Path(self._old.info.harness).name
            items = await self._items(backend, redactor)
            await self._write(harness, items, redactor, partial(self._rescored_by, backend))

    async def _write(
        self, harness: Path, items: list[DatasetItem], redactor: Redactor, rescored: _Rescoring
    ) -> None:
        store = self._store = self._create_store(harness, items, redactor)
        writer = RunWriter(store, redactor)
        kept = {item.scenario_id for item in items}
        rows = [row for row in self._old.rows() if row.scenario_id in kept]
        self._start_delivery(store.folder)
        self._observer.run_started(store.folder, len(rows), 0)
        remaining = iter(rows)
        try:
            await asyncio.gather(
                *(self._work(rescored, writer, remaining) for _ in range(_TRIALS_AT_ONCE))
            )
        finally:
            writer.commit()

    async def _rescored_by(self, backend: Backend, trial: FinishedTrial) -> FinishedTrial:
        key = TrialKey(
            set_id=trial.start.set_id,
            scenario_id=trial.start.scenario_id,
            trial=trial.start.trial,
            eval_set_id=self._eval_set_id,
            cache=self._cache,
        )
        return await _rescored(trial, backend, key)

    def _find_bench(self) -> Path:
        path = self._options.path or Path(self._old.info.harness)
        folder = path.parent if path.suffix == ".py" else path
        if not folder.is_dir():
            raise UsageError(f"There is no bench at {folder}. Name its folder with --bench.")
        return folder

    async def _items(self, backend: Backend, redactor: Redactor) -> list[DatasetItem]:
        """Each scenario as it was played, with the evals that it has now."""
        played, gone = {}, []
        for item in self._old.items():
            if "extra_inject" in item.input:
                raise UsageError(
                    f"{self._old.folder} holds trials with faults that the bench does not have, so "
                    "it cannot be rescored. Repeat the command that wrote it."
                )
            try:
                await backend.setup(TrialKey(set_id=item.set_id, scenario_id=item.scenario_id))
                played[item.scenario_id] = item
            except UsageError as error:
                gone.append((item.scenario_id, error))
        if not played:
            raise UsageError(f"The bench has none of this run's scenarios. {gone[0][1]}")
        selection = Selection(
            scenario_ids=list(played),
            eval_set_id=self._eval_set_id,
            models=ModelUse(cache=self._cache, scoring_only=True),
        )
        now = (await backend.catalog(selection)).items
        if gone:
            names = listed([name for name, _ in gone])
            self._observer.note(f"Left out, because the bench no longer has them: {names}.")
        if edited := [
            item.scenario_id
            for item in now
            if redactor.copy(item.input) != redactor.copy(played[item.scenario_id].input)
        ]:
            self._observer.note(
                f"More than the evals has changed in {listed(edited)}. "
                "The stored trials show the scenario as it was."
            )
        return [replace(played[item.scenario_id], expected=item.expected) for item in now]

    def _create_store(
        self, harness: Path, items: list[DatasetItem], redactor: Redactor
    ) -> RunStore:
        old, run_id = self._old.info, new_run_id()
        folder = self._options.out or RUNS_FOLDER / run_id
        self._resources.enter_context(claim_folder(folder, new=True))
        options = old.options | {RESCORED_FROM: old.run_id, "eval_set_id": self._eval_set_id}
        info = replace(
            old, run_id=run_id, started_at=time.time(), harness=str(harness), options=options
        )
        create_run(folder, info, items, redactor)
        return self._resources.enter_context(RunStore(folder))

    async def _work(
        self, rescored: _Rescoring, writer: RunWriter, rows: Iterator[TrialRow]
    ) -> None:
        assert self._store is not None
        for done, row in enumerate(rows, 1):
            trial = await rescored(self._old.trial(row.id))
            start = replace(trial.start, run_id=self._store.info.run_id, thread_id="", trace_id="")
            stored = writer.prepare_run(start)
            for event in trial.events:
                await writer.record_off_loop(stored, event)
            stored.log = self._old.log(row.id)
            await writer.finish_off_loop(stored, trial.result)
            self._observer.trial_finished(start, trial.result.status)
            if done % _TRIALS_PER_COMMIT == 0:
                writer.commit()
                # Evals that never wait would otherwise keep Ctrl-C from being noticed.
                await asyncio.sleep(0)


async def _rescored(trial: FinishedTrial, backend: Backend, key: TrialKey) -> FinishedTrial:
    """A conversation that ended early was never scored, and keeps its status."""
    earlier = trial.result
    if earlier.ended_early_cause is not None:
        return trial
    # Apart from an error that an eval expected of the agent, its faults came from scoring it.
    events = [e for e in trial.events if not isinstance(e, FaultEvent) or e.owner == "agent"]
    began = time.time()
    scoring = await backend.score(key, Played(events=events, written=None, earlier=earlier))
    if scoring.faults:
        status, fault = deciding_fault(scoring.faults)
        reason = fault.message
    else:
        status, reason = status_of_verdicts(scoring.verdicts)
    # Scoring is dated to the trial's end, or its trace would last for days.
    ended_at = earlier.ended_at + time.time() - began
    for call in scoring.model_calls:
        call.started_at += earlier.ended_at - began
        call.ended_at += earlier.ended_at - began
    result = replace(
        earlier,
        status=status,
        reason=reason,
        ended_at=ended_at,
        verdicts=scoring.verdicts,
        support_calls=[c for c in earlier.support_calls if c.role != "judge"] + scoring.model_calls,
    )
    faults = [replace(fault, at=ended_at) for fault in scoring.faults]
    return FinishedTrial(trial.start, [*events, *faults], result)
