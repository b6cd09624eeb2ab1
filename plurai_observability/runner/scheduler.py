"""Plays the unfinished trials of a run, several at once, into its store."""

import asyncio
import sys

from plurai_observability.records.events import Event, FaultEvent, TurnEvent
from plurai_observability.records.trials import FinishedTrial, TrialStart
from plurai_observability.runner.budget import CostBudget
from plurai_observability.runner.player import PlayedAttempt, Player
from plurai_observability.runner.progress import RunObserver
from plurai_observability.runner.sources import TrialSource
from plurai_observability.runner.trials import TrialSpec, play_trial
from plurai_observability.store.reader import RunInfo
from plurai_observability.store.writer import RunWriter
from plurai_observability.util.errors import UsageError

# A finished trial is on disk within a second, with room for a slow commit.
_COMMIT_SECONDS = 0.25
_DESCRIPTORS_PER_CHILD = 4
_SPARE_DESCRIPTORS = 64


class Scheduler:
    def __init__(
        self,
        player: Player,
        info: RunInfo,
        writer: RunWriter,
        observer: RunObserver,
        budget: CostBudget,
    ) -> None:
        self._player = player
        self._info = info
        self._writer = writer
        self._observer = observer
        self._budget = budget

    async def play(self, source: TrialSource, slots: int) -> None:
        """Plays until the source has closed every slot. What has finished is always committed."""
        try:
            async with asyncio.TaskGroup() as tasks:
                committing = tasks.create_task(self._commit_regularly())
                await asyncio.wait([tasks.create_task(self._work(source)) for _ in range(slots)])
                committing.cancel()
        except ExceptionGroup as group:
            error: BaseException = group
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise error from error.__cause__
        finally:
            self._writer.commit()

    async def _commit_regularly(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_SECONDS)
            self._writer.commit()

    async def _work(self, source: TrialSource) -> None:
        while (specs := await source.next_trials()) is not None:
            if len(specs) == 1:
                await self._play(source, specs[0])
                continue
            async with asyncio.TaskGroup() as tasks:
                for spec in specs:
                    tasks.create_task(self._play(source, spec))

    async def _play(self, source: TrialSource, spec: TrialSpec) -> None:
        if not self._budget.admits_trial():
            source.trial_ended(spec, None)
            return
        if spec.variant is not None:
            self._writer.add_scenario(spec.recorded_item())
        played = await play_trial(
            self._player,
            spec,
            run_id=self._info.run_id,
            agent_version=self._info.agent_version,
            open_log=lambda start: _StoreLog(start, self._writer, self._observer, self._budget),
        )
        trial = played.attempts[-1]
        self._observer.trial_finished(trial.start, trial.result.status)
        source.trial_ended(spec, trial)


class _StoreLog:
    """The `AttemptLog` of a run: it stores each event, counts its cost and shows it."""

    def __init__(
        self, start: TrialStart, writer: RunWriter, observer: RunObserver, budget: CostBudget
    ) -> None:
        self._writer = writer
        self._observer = observer
        self._budget = budget
        self._stored = writer.prepare_run(start)

    def record(self, event: Event) -> None:
        if isinstance(event, TurnEvent):
            self._budget.count(event.model_calls)
        self._writer.record(self._stored, event)
        self._observer.event_recorded(self._stored.start, self._stored.events[-1])

    def finish(self, played: PlayedAttempt) -> FinishedTrial:
        stored = self._stored
        stored.log = played.printed
        if played.result.status != "passed":
            _stop_if_disk_is_full(stored.start, stored.events)
        if played.started_at is not None:
            self._writer.restamp(stored, played.started_at)
        self._budget.count(played.result.support_calls)
        finished = self._writer.finish_run(stored, played.result)
        self._observer.attempt_ended(finished)
        return finished


def _stop_if_disk_is_full(start: TrialStart, events: list[Event]) -> None:
    """Even a print fails then, which is not the agent's doing. The trial stays unplayed."""
    for event in events:
        if isinstance(event, FaultEvent) and event.cause == "disk_full":
            raise UsageError(
                f"The disk was full for scenario {start.scenario_id}: {event.message}. Check that "
                "the disk has room where the trial ran, in the temporary folder (TMPDIR) too."
            )


def allow_descriptors(children: int) -> None:
    """Raises this process's limit on open files as far as that many children need."""
    if sys.platform == "win32":
        return
    import resource

    needed = children * _DESCRIPTORS_PER_CHILD + _SPARE_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY and needed > hard:
        raise UsageError(
            f"{children} trials at once need {needed} open files, and the limit is {hard}. "
            f"Lower --concurrency or --trials, or raise the limit with: ulimit -n {needed}"
        )
    if soft != resource.RLIM_INFINITY and needed > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
