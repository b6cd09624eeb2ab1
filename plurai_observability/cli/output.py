"""Prints with colour and a progress bar on a terminal, and as plain lines anywhere else."""

import functools
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from plurai_observability.cli.streams import hangup
from plurai_observability.records.events import Event
from plurai_observability.records.trials import FinishedTrial, Status, TrialStart
from plurai_observability.reports.plain import outcome_lines, section_lines
from plurai_observability.reports.terminal import Line
from plurai_observability.reports.text import counted, one_line, printable
from plurai_observability.reports.timeline import TimelineBuilder
from plurai_observability.runner.progress import RunObserver

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

_PROGRESS_LINES = 10


@functools.cache
def _console() -> "Console":
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def show(lines: Iterable[Line]) -> None:
    for text, style in lines:
        if sys.stdout.isatty():
            _console().print(printable(text), style=style)
        else:
            print(printable(text))


def warn(text: str) -> None:
    print(f"Warning: {printable(text)}", file=sys.stderr)


class ProgressObserver(RunObserver):
    _wants_bar = True

    def __init__(self, verb: str = "Playing") -> None:
        self._verb = verb
        self._bar: Progress | None = None
        self._planned = self._finished = self._not_passed = 0
        self._has_started = False

    def note(self, text: str) -> None:
        warn(text)

    def run_started(self, folder: Path, planned: int, already_finished: int) -> None:
        self._begin(counted(planned, "trial") if planned else "trials", planned, already_finished)

    def _begin(self, title: str, planned: int, already_finished: int) -> None:
        self._planned, self._finished = planned, already_finished
        earlier = f", {already_finished:,} finished earlier" * bool(already_finished)
        self._has_started = True
        hangup.interrupt_while_playing(True)
        show([Line(f"{self._verb} {title}{earlier}")])
        if self._wants_bar and sys.stdout.isatty():
            from rich import progress

            self._bar = progress.Progress(
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.description}", style="red"),
                console=_console(),
                transient=True,
            )
            self._task = self._bar.add_task("", total=planned or None, completed=already_finished)
            self._bar.start()

    def trial_finished(self, start: TrialStart, status: Status) -> None:
        self._finished += 1
        self._not_passed += status != "passed"
        tally = f"{self._not_passed:,} not passed" * bool(self._not_passed)
        if self._bar:
            self._bar.update(self._task, completed=self._finished, description=tally)
        elif self._finished > self._planned:
            if self._finished % _PROGRESS_LINES == 0:
                print(f"[{self._finished}] {tally or 'all passed'}")
        elif self._planned <= _PROGRESS_LINES:
            print(f"[{self._finished}/{self._planned}] {status} {one_line(start.scenario_id, 100)}")
        elif self._finished * _PROGRESS_LINES % self._planned < _PROGRESS_LINES:
            print(f"[{self._finished}/{self._planned}] {tally or 'all passed'}")

    def playing_ended(self) -> None:
        hangup.interrupt_while_playing(False)
        if self._bar:
            self._bar.stop()
        if self._has_started:
            print()

    def waiting_for_delivery(self, timeout: float) -> None:
        if timeout:
            show([Line(f"Finishing the delivery, for up to {timeout:g} seconds", "dim")])


class RoundsObserver(ProgressObserver):
    """Says the size of each round of a search before it is played, and shows its progress."""

    def run_started(self, folder: Path, planned: int, already_finished: int) -> None: ...

    def round_started(self, title: str, planned: int, already_finished: int) -> None:
        if self._bar:
            self._bar.stop()
        self._not_passed = 0
        self._begin(title, planned, already_finished)

    def trial_finished(self, start: TrialStart, status: Status) -> None:
        if self._bar or self._planned > _PROGRESS_LINES:
            super().trial_finished(start, status)


class LiveObserver(ProgressObserver):
    """Prints each turn as it ends, under a heading whenever it belongs to another trial."""

    _wants_bar = False

    def __init__(self) -> None:
        super().__init__()
        self._timelines: dict[str, TimelineBuilder] = defaultdict(TimelineBuilder)
        self._speaking = ""
        self._heading = ""

    def event_recorded(self, start: TrialStart, event: Event) -> None:
        if section := self._timelines[start.trace_id].take(event):
            self._introduce(start)
            heading, *lines = section_lines(section)
            show([heading] * (section.title != self._heading) + lines)
            self._heading = section.title

    def attempt_ended(self, attempt: FinishedTrial) -> None:
        self._timelines.pop(attempt.start.trace_id, None)
        self._introduce(attempt.start)
        show(outcome_lines(attempt.result))

    def trial_finished(self, start: TrialStart, status: Status) -> None: ...

    def _introduce(self, start: TrialStart) -> None:
        if self._speaking != start.trace_id:
            self._speaking, self._heading = start.trace_id, ""
            name = f"{one_line(start.scenario_id, 100)}, trial {start.trial}"
            name += f", attempt {start.attempt}" * (start.attempt > 1)
            show([Line(""), Line(f"== {name}", "bold")])
