"""The run that a command takes when it is given none."""

from pathlib import Path

from plurai_observability.cli.output import warn
from plurai_observability.store.database import FILE_NAME, RUNS_FOLDER
from plurai_observability.store.reader import RunStore
from plurai_observability.util.errors import UsageError


def newest_run() -> Path:
    started = {}
    for database in RUNS_FOLDER.glob(f"*/{FILE_NAME}"):
        # The file's own time would mislead, because a later sync writes to it.
        try:
            with RunStore(database.parent) as store:
                started[database.parent] = store.info.started_at
        except UsageError as error:
            warn(f"A run that may be the newest was passed over. {error}")
    if not started:
        raise UsageError(
            f"There is no run in {RUNS_FOLDER}/. Name a run folder, or make one with: plurai run"
        )
    return max(started, key=started.__getitem__)
