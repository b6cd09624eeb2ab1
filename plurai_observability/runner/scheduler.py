"""Plays the unfinished trials of a run, several at once, into its store."""

import asyncio
import sys
from collections.abc import Callable, Iterable
from functools import partial

from plurai_observability.process.agent_files import AgentFiles
from plurai_observability.records.events import Event, FaultEvent, ModelCall, TurnEvent
from plurai_observability.records.trials import FinishedTrial, TrialStart
from plurai_observability.runner.admission import Admission
from plurai_observability.runner.player import PlayedAttempt, Player, files_of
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
    """Each slot asks the source for trials and plays them, as `Admission` lets them start."""

    def __init__(
        self,
        player: Player,
        info: RunInfo,
        writer: RunWriter,
        observer: RunObserver,
        admission: Admission,
    ) -> None:
        self._player = player
        self._info = info
        self._writer = writer
        self._observer = observer
        self._admission = admission
        self._files = files_of(player)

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
            self._commit()

    async def _commit_regularly(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_SECONDS)
            self._commit()

    def _commit(self) -> None:
        if self._files:
            self._writer.update_info(files=dict(self._files.digests))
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
        reservation = await self._admission.admit(spec.item.scenario_id)
        if reservation is None:
            self._observer.trial_turned_away()
            source.trial_ended(spec, None)
            return
        if spec.variant is not None:
            self._writer.add_scenario(spec.recorded_item())
        count = partial(self._admission.budget.count, reservation)
        played = await play_trial(
            self._player,
            spec,
            run_id=self._info.run_id,
            agent_version=self._info.agent_version,
            open_log=lambda start: _StoreLog(
                start, self._writer, self._observer, count, self._files
            ),
        )
        trial = played.attempts[-1]
        self._admission.leave(reservation, trial)
        self._observer.trial_finished(trial.start, trial.result.status)
        source.trial_ended(spec, trial)


class _StoreLog:
    """The `AttemptLog` of a run: it stores each event, counts its cost and shows it."""

    def __init__(
        self,
        start: TrialStart,
        writer: RunWriter,
        observer: RunObserver,
        count_cost: Callable[[Iterable[ModelCall]], None],
        files: AgentFiles | None,
    ) -> None:
        self._writer = writer
        self._observer = observer
        self._count_cost = count_cost
        self._files = files
        self._stored = writer.prepare_run(start)
        self._recording: asyncio.Task[None] | None = None
        """The last of a chain of tasks, each of which stores an event after the one before."""

    def record(self, event: Event) -> None:
        if isinstance(event, TurnEvent):
            self._count_cost(event.model_calls)
        if self._writer.redactor.has_patterns:
            self._recording = asyncio.create_task(self._record_after(self._recording, event))
        else:
            self._writer.record(self._stored, event)
            self._observer.event_recorded(self._stored.start, self._stored.events[-1])

    async def finish(self, played: PlayedAttempt) -> FinishedTrial:
        if self._recording:
            await self._recording
        stored, passed = self._stored, played.result.status == "passed"
        stored.log = played.printed
        if not passed:
            _stop_if_disk_is_full(stored.start, stored.events)
        if self._files:
            await self._files.require_unchanged(look_at_all=not passed)
        if played.started_at is not None:
            self._writer.restamp(stored, played.started_at)
        self._count_cost(played.result.support_calls)
        finished = await self._writer.finish_off_loop(stored, played.result)
        self._observer.attempt_ended(finished)
        return finished

    async def _record_after(self, earlier: asyncio.Task[None] | None, event: Event) -> None:
        if earlier:
            await earlier
        await self._writer.record_off_loop(self._stored, event)
        self._observer.event_recorded(self._stored.start, self._stored.events[-1])


def _stop_if_disk_is_full(start: TrialStart, events: list[Event]) -> None:
    """A full disk fails any agent, so the trial gets no status and `--resume` plays it again."""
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
