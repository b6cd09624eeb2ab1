"""A run on a thread of its own, which plays each scenario when a test asks for it."""

import asyncio
import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from plurai_observability.api.run import Run, RunOutcome
from plurai_observability.records.trials import DatasetItem, FinishedTrial
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.progress import RunObserver
from plurai_observability.settings.settings import Settings
from plurai_observability.store.reader import RunStore
from plurai_observability.store.writer import forget_unplayed_scenarios
from plurai_observability.util.errors import UsageError


class BackgroundRun(RunObserver):
    """`ask`, `wait_for` and `finish` are for pytest's thread; the run's thread calls the rest."""

    def __init__(
        self,
        options: RunOptions,
        settings: Settings,
        on_note: Callable[[str], None],
        *,
        is_shared: bool,
    ) -> None:
        """With `is_shared`, other xdist workers play the scenarios that this one is not given."""
        self._trials: int = options.settled("trials")
        self._on_note = on_note
        self._is_shared = is_shared
        self._changed = threading.Condition()
        self._asked: set[str] = set()
        self._queue: asyncio.Queue[str | None] = asyncio.Queue()
        self._items: dict[str, DatasetItem] = {}
        self._played: dict[str, list[FinishedTrial]] = defaultdict(list)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._folder: Path | None = None
        self._ended = False
        self._outcome: RunOutcome | None = None
        self._error: BaseException | None = None
        run = Run(options, settings, self)
        threading.Thread(target=self._execute, args=[run], name="plurai-run", daemon=True).start()

    def ask(self, scenario_ids: Iterable[str]) -> None:
        for scenario_id in scenario_ids:
            if scenario_id not in self._asked:
                self._send(self._queue.put_nowait, scenario_id)
                self._asked.add(scenario_id)

    def wait_for(self, scenario_id: str) -> list[FinishedTrial]:
        """The scenario's trials that did not pass. Raises UsageError if the run has stopped."""
        self.ask([scenario_id])
        self._wait(lambda: self._is_played(scenario_id))
        if not self._is_played(scenario_id):
            stopped_by = self._outcome.stopped_by if self._outcome else None
            raise self._error or UsageError(stopped_by or "The run was interrupted.")
        unpassed = (each for each in self._played[scenario_id] if each.result.status != "passed")
        return sorted(unpassed, key=lambda each: each.start.trial)

    def finish(self) -> RunOutcome | None:
        """Waits for the delivery. Trials that no test waits for any more are cut off."""
        if all(map(self._is_played, self._asked)):
            self._send(self._queue.put_nowait, None)
        else:
            self._send(_interrupt)
        self._wait(lambda: False)
        return self._outcome

    def note(self, text: str) -> None:
        self._on_note(text)

    def run_started(self, folder: Path, planned: int, already_finished: int) -> None:
        with self._changed:
            self._folder, self._loop = folder, asyncio.get_running_loop()
            self._changed.notify_all()

    async def next_scenario(self, remaining: Iterator[DatasetItem]) -> DatasetItem | None:
        self._items |= {item.scenario_id: item for item in remaining}
        scenario_id = await self._queue.get()
        if scenario_id is None:
            # It is put back, so that every other slot closes too.
            self._queue.put_nowait(None)
            return None
        return self._items[scenario_id]

    def attempt_ended(self, attempt: FinishedTrial) -> None:
        if attempt.result.superseded:
            return
        if attempt.result.status == "passed":
            attempt = FinishedTrial(attempt.start, (), attempt.result)
        with self._changed:
            self._played[attempt.start.scenario_id].append(attempt)
            self._changed.notify_all()

    def trial_turned_away(self) -> None:
        """No more trials will start, so the run ends and each waiting test learns why."""
        self._queue.put_nowait(None)

    def playing_ended(self) -> None:
        if self._is_shared and self._folder:
            with RunStore(self._folder) as store:
                forget_unplayed_scenarios(store)

    def _execute(self, run: Run) -> None:
        try:
            self._outcome = run.execute()
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _is_played(self, scenario_id: str) -> bool:
        return len(self._played.get(scenario_id, ())) == self._trials

    def _send(self, action: Callable[..., None], *arguments: object) -> None:
        self._wait(lambda: self._loop is not None)
        if self._loop is not None:
            # The loop is closed once the run has stopped by itself.
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(action, *arguments)

    def _wait(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._ended or condition())


def _interrupt() -> None:
    """Only the main thread hears Ctrl-C, so the run's loop is told this way."""
    raise KeyboardInterrupt
