"""How the command line or pytest follows a run, and chooses what it plays next."""

import logging
from collections.abc import Iterator
from pathlib import Path

from plurai_observability.records.events import Event
from plurai_observability.records.trials import DatasetItem, FinishedTrial, Status, TrialStart


class RunObserver:
    """Logs notes and ignores the rest. Events and results reach it redacted."""

    def note(self, text: str) -> None:
        logging.getLogger("plurai").warning("%s", text)

    async def next_scenario(self, remaining: Iterator[DatasetItem]) -> DatasetItem | None:
        """What a free slot plays next. None closes the slot."""
        return next(remaining, None)

    def run_started(self, folder: Path, planned: int, already_finished: int) -> None:
        """`planned` is 0 when nobody knows how many trials there will be."""

    def round_started(self, title: str, planned: int, already_finished: int) -> None:
        """A search has worked out its next trials from the results so far."""

    def event_recorded(self, start: TrialStart, event: Event) -> None: ...
    def attempt_ended(self, attempt: FinishedTrial) -> None: ...
    def trial_finished(self, start: TrialStart, status: Status) -> None: ...
    def trial_turned_away(self) -> None: ...
    def playing_ended(self) -> None: ...
    def waiting_for_delivery(self, timeout: float) -> None: ...
