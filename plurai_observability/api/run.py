"""One run, from a bench to a finished folder and a delivery."""

import asyncio
import os
import sqlite3
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plurai_observability.api.players import open_player
from plurai_observability.bridge.protocol import NoOpSink, ObservabilitySink
from plurai_observability.bridge.sink.factory import create_observability_sink
from plurai_observability.mocks.waiting import in_event_loop
from plurai_observability.process.pool import Isolation
from plurai_observability.records.scenarios import CacheMode
from plurai_observability.runner.admission import Admission
from plurai_observability.runner.budget import CostBudget
from plurai_observability.runner.options import MOST_TRIALS_AT_ONCE, RunOptions, new_run_id
from plurai_observability.runner.player import Player
from plurai_observability.runner.progress import RunObserver
from plurai_observability.runner.resuming import models_in_use, require_unchanged
from plurai_observability.runner.scheduler import Scheduler, allow_descriptors
from plurai_observability.runner.sources import PlannedTrials, TrialSource
from plurai_observability.settings.settings import Settings
from plurai_observability.simulation.backend.protocol import BackendError
from plurai_observability.store.database import RUNS_FOLDER, holds_run
from plurai_observability.store.locks import claim_folder
from plurai_observability.store.reader import RunInfo, RunStore
from plurai_observability.store.summary import RunSummary, summarize, write_summary
from plurai_observability.store.writer import RunWriter, create_run
from plurai_observability.util.errors import UsageError
from plurai_observability.util.wording import listed

if TYPE_CHECKING:
    from plurai_observability.bridge.delivery.run import Delivery, DeliveryReport


@dataclass(kw_only=True)
class RunOutcome:
    summary: RunSummary
    delivery: "DeliveryReport | None"
    interrupted: bool
    stopped_by: str | None
    """Why the run could not go on, if it could not."""


def run_bench(
    path: str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    scenario_set_id: str | None = None,
    scenario_ids: Sequence[str] = (),
    tags: Sequence[str] = (),
    eval_set_id: str | None = None,
    trials: int | None = None,
    concurrency: int | None = None,
    max_turns: int | None = None,
    turn_timeout: float | None = None,
    scenario_time_budget: float | None = None,
    agent: str | None = None,
    agent_version: str | None = None,
    isolation: Isolation | None = None,
    max_cost: float | None = None,
    cache: CacheMode | None = None,
    dask: str | None = None,
    resume: bool = False,
    failed: str | os.PathLike[str] | None = None,
    delivery_timeout: float = 60.0,
    settings: Settings | None = None,
    sink: ObservabilitySink[Any] | None = None,
) -> RunSummary:
    """Does what `plurai run` does, with the same defaults, and returns the run's summary.

    A mistake in the bench or the settings raises ValueError before anything runs. `sink` takes
    the place of the one that the settings enable, and is left open.
    """
    options = RunOptions.from_arguments(locals() | {"scenario_id": scenario_ids, "tag": tags})
    observer = RunObserver()
    run = Run(options, settings or Settings(), observer, sink)
    if not in_event_loop():
        outcome = run.execute()
    else:
        # A notebook, or an async test, already runs a loop on this thread.
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(run.execute).result()
    if outcome.interrupted:
        raise KeyboardInterrupt
    for problem in (outcome.stopped_by, outcome.delivery and outcome.delivery.problem):
        if problem:
            observer.note(problem)
    return outcome.summary


class Run:
    """One run: it opens the Player, the store and the delivery, plays, and sums up.

    By default it plays each selected scenario `trials` times. With `source` it plays whatever that
    hands out, in `concurrency` slots, and is complete once the source has closed them all. Such a
    run cannot be resumed unless it explores. `expected_trials` is then only for showing progress.
    `on_player` sees this machine's Player before anything is written, and may refuse it.
    """

    def __init__(
        self,
        options: RunOptions,
        settings: Settings,
        observer: RunObserver,
        sink: ObservabilitySink[Any] | None = None,
        *,
        source: Callable[[Player, RunStore], TrialSource] | None = None,
        expected_trials: int = 0,
        on_player: Callable[[Player], None] | None = None,
    ) -> None:
        self._options = options
        self._make_source = source
        self._expected_trials = expected_trials
        self._on_player = on_player
        self._settings = settings
        self._observer = observer
        self._sink = sink
        self._resources = ExitStack()
        self._is_resumed = False
        self._store: RunStore | None = None
        self._delivery: Delivery | None = None

    def execute(self) -> RunOutcome:
        """Raises only until the run folder is open. After that, the outcome says what happened."""
        with self._resources:
            self._prepare()
            interrupted, stopped_by = False, None
            try:
                stopped_by = asyncio.run(self._play())
            except KeyboardInterrupt:
                if self._store is None:
                    raise
                interrupted = True
            except (BackendError, UsageError, OSError, sqlite3.Error) as error:
                if self._store is None:
                    if isinstance(error, UsageError):
                        raise
                    raise UsageError(self._explain(error)) from error
                stopped_by = self._explain(error)
            finally:
                self._observer.playing_ended()
            return self._conclude(interrupted, stopped_by)

    def _prepare(self) -> None:
        for warning in self._settings.warnings():
            self._observer.note(warning)
        if self._sink is None:
            self._sink = create_observability_sink(self._settings)
            # Delivery has had its deadline by then, and the store keeps what is left.
            self._resources.callback(self._sink.close, 0)
        if self._options.require_delivery and isinstance(self._sink, NoOpSink):
            raise UsageError(
                "--require-delivery needs a platform to deliver to, and no sink is enabled. Enable "
                "one, as with LANGFUSE__ENABLED=true, and check it with: plurai doctor"
            )
        if self._options.failed is not None:
            with RunStore(self._options.failed) as earlier:
                self._options = self._options.narrowed_to_failures(earlier)
        out = self._options.out
        if out is not None and holds_run(out):
            if not self._options.resume:
                raise UsageError(
                    f"{out} already holds a run. Continue it with --resume, or name another --out."
                )
            with RunStore(out) as store:
                self._options, self._is_resumed = self._options.continuing(store.info), True

    async def _play(self) -> str | None:
        """Returns why trials were left unplayed, if any were."""
        options = self._options
        async with AsyncExitStack() as opened:
            note = self._observer.note
            player = await opened.enter_async_context(open_player(options, self._settings, note))
            if options.failed:
                options = self._options = self._without_deleted(player)
            if self._on_player:
                self._on_player(player)
            slots, scenarios = options.settled("concurrency"), len(player.items)
            if options.dask:
                from plurai_observability.api.dask.driver import open_cluster

                player = await opened.enter_async_context(open_cluster(player, options, note))
                # Twice the threads, so that a worker's next trial is already waiting for it.
                slots = options.concurrency or 2 * player.threads
                # The workers' threads limit how many agents run.
                at_once = sys.maxsize
            else:
                at_once = options.trials_at_once(scenarios)
                if self._make_source:
                    at_once = max(slots, MOST_TRIALS_AT_ONCE)
                allow_descriptors(at_once)
            store = self._store = await self._open_store(player)
            writer = RunWriter(store, player.redactor)
            writer.update_info(
                options=store.info.options | options.adjusted(),
                models=models_in_use(self._settings),
            )
            budget = CostBudget(options.max_cost, store, note, self._settings.plurai.agent_price)
            admission = Admission(budget, at_once, scenarios)
            scheduler = Scheduler(player, store.info, writer, self._observer, admission)
            self._start_delivery(store.folder)
            if self._make_source:
                self._observer.run_started(store.folder, self._expected_trials, 0)
                writer.update_info(source_closed=False)
                await scheduler.play(self._make_source(player, store), slots)
                writer.update_info(source_closed=admission.stopped_by() is None)
                writer.commit()
            else:
                made = writer.attempts_made()
                finished = sum(attempts is None for attempts in made.values())
                self._observer.run_started(store.folder, store.planned_trials(), finished)
                plan = PlannedTrials(player.items, store.info.trials, made, self._observer)
                await scheduler.play(plan, min(slots, scenarios))
            return admission.stopped_by()

    def _without_deleted(self, player: Player) -> RunOptions:
        """For `--failed`. The run must remember only ids that `--resume` can select again."""
        present = dict.fromkeys(item.scenario_id for item in player.items)
        if gone := [name for name in self._options.scenario_id if name not in present]:
            self._observer.note(f"Left out, because the bench no longer has them: {listed(gone)}.")
        kept = [name for name in self._options.scenario_id if name in present]
        return replace(self._options, scenario_id=kept)

    async def _open_store(self, player: Player) -> RunStore:
        options = self._options
        run_id = new_run_id()
        folder = options.out or RUNS_FOLDER / run_id
        self._resources.enter_context(claim_folder(folder, new=not self._is_resumed))
        if not self._is_resumed:
            info = RunInfo(
                run_id=run_id,
                started_at=time.time(),
                kind=player.kind,
                trials=options.settled("trials"),
                agent_version=options.agent_version,
                harness=str(player.source),
                fingerprint=player.fingerprint(),
                options=options.given(),
                planned=self._make_source is None,
            )
            redactor = player.redactor
            await redactor.off_loop(lambda: create_run(folder, info, player.items, redactor))
        store = self._resources.enter_context(RunStore(folder))
        if self._is_resumed:
            require_unchanged(store, player, self._settings)
        return store

    def _start_delivery(self, folder: Path) -> None:
        if self._sink is not None and not isinstance(self._sink, NoOpSink):
            from plurai_observability.bridge.delivery.run import Delivery

            self._delivery = Delivery(folder, self._sink)
            self._delivery.start()

    def _conclude(self, interrupted: bool, stopped_by: str | None) -> RunOutcome:
        assert self._store is not None
        report = None
        if self._delivery is not None:
            timeout = 0.0 if interrupted else self._options.delivery_timeout
            self._observer.waiting_for_delivery(timeout)
            try:
                report = self._delivery.finish(timeout)
            except KeyboardInterrupt:
                interrupted, report = True, self._delivery.finish(0)
        try:
            summary = write_summary(self._store)
        except OSError as error:
            summary, stopped_by = summarize(self._store), stopped_by or self._explain(error)
        return RunOutcome(
            summary=summary, delivery=report, interrupted=interrupted, stopped_by=stopped_by
        )

    @staticmethod
    def _explain(error: Exception) -> str:
        if isinstance(error, BackendError | UsageError):
            return str(error)
        return (
            f"The run cannot be written or played: {error}. "
            "Check that --out names a folder that can be written to, and that the disk has room."
        )
