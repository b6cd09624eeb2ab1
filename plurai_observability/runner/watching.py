"""How a front door follows a run."""

import logging
from pathlib import Path

from plurai_observability.records.trials import Status, TrialStart


class Watcher:
    """Logs notes and ignores the rest."""

    def note(self, text: str) -> None:
        logging.getLogger("plurai").warning("%s", text)

    def run_started(self, folder: Path, planned: int, already_finished: int) -> None: ...
    def trial_finished(self, start: TrialStart, status: Status) -> None: ...
    def playing_ended(self) -> None: ...
    def waiting_for_delivery(self, timeout: float) -> None: ...
