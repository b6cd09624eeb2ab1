"""Plays the unfinished trials of a run, several at once, into its store."""

import asyncio
import errno
import sys
import time
from collections.abc import Iterator

from plurai_observability.records.errors import UsageError
from plurai_observability.records.events import Event, FaultEvent, ToolEvent, TurnEvent
from plurai_observability.records.trials import DatasetItem, TrialStart
from plurai_observability.runner.players import Player
from plurai_observability.runner.spending import Spending
from plurai_observability.runner.watching import Watcher
from plurai_observability.store.reader import RunInfo
from plurai_observability.store.writer import RunWriter

# A finished trial is on disk within a second, with room for a slow commit.
_COMMIT_SECONDS = 0.25
_DESCRIPTORS_PER_CHILD = 4
_SPARE_DESCRIPTORS = 64
_DISK_FULL = (
    *(f"OSError: [Errno {number}]" for number in (errno.ENOSPC, errno.EDQUOT)),
    "OperationalError: database or disk is full",
)


class Scheduler:
    def __init__(
        self, player: Player, info: RunInfo, writer: RunWriter, watcher: Watcher, spending: Spending
    ) -> None:
        self._spending = spending
        self._player = player
        self._info = info
        self._writer = writer
        self._watcher = watcher
        self._earlier = writer.attempts_made()
        self.already_finished = sum(attempts is None for attempts in self._earlier.values())

    async def play(self, concurrency: int) -> None:
        """What has finished is committed, however this ends."""
        items = self._player.items
        remaining = iter(items)
        try:
            async with asyncio.TaskGroup() as tasks:
                committing = tasks.create_task(self._commit_regularly())
                slots = range(min(concurrency, len(items)))
                workers = [tasks.create_task(self._work(remaining)) for _ in slots]
                await asyncio.wait(workers)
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

    async def _work(self, remaining: Iterator[DatasetItem]) -> None:
        while item := await self._watcher.next_scenario(remaining):
            attempts = {
                trial: made + 1
                for trial in range(1, self._info.trials + 1)
                if (made := self._earlier.get((item.scenario_id, trial), 0)) is not None
            }
            if len(attempts) == 1:
                await self._play_trial(item, *attempts.popitem())
                continue
            async with asyncio.TaskGroup() as tasks:
                for trial, attempt in attempts.items():
                    tasks.create_task(self._play_trial(item, trial, attempt))

    async def _play_trial(self, item: DatasetItem, trial: int, number: int) -> None:
        if not self._spending.admits_trial():
            return
        start = TrialStart(
            run_id=self._info.run_id,
            set_id=item.set_id,
            scenario_id=item.scenario_id,
            trial=trial,
            attempt=number,
            started_at=time.time(),
            tags=item.tags,
            agent_version=self._info.agent_version,
        )
        stored = self._writer.prepare_run(start)

        def record(event: Event) -> None:
            if isinstance(event, TurnEvent):
                self._spending.count(event.model_calls)
            self._writer.record(stored, event)
            self._watcher.event_recorded(start, stored.events[-1])

        outcome = await self._player.play(start, record)
        result, stored.log = outcome.result, outcome.printed
        if result.status != "passed":
            _stop_if_disk_is_full(start, stored.events)
        if outcome.started_at is not None:
            self._writer.restamp(stored, outcome.started_at)
        self._spending.count(result.support_calls)
        self._watcher.attempt_ended(self._writer.finish_run(stored, result))
        if result.superseded:
            await self._play_trial(item, trial, number + 1)
        else:
            self._watcher.trial_finished(start, result.status)


def _stop_if_disk_is_full(start: TrialStart, events: list[Event]) -> None:
    """Even a print fails then, which is not the agent's doing. The trial stays unplayed."""
    # A scenario may inject a full disk, as a tool's error.
    staged = " ".join(str(e.result) for e in events if isinstance(e, ToolEvent) and e.injected)
    signs = [sign for sign in _DISK_FULL if sign not in staged]
    for event in events:
        if isinstance(event, FaultEvent) and any(sign in event.message for sign in signs):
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
