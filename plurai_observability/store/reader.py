"""Reads a run folder."""

import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from plurai_observability.records.events import events_from_json, from_fields
from plurai_observability.records.trials import (
    DatasetItem,
    FinishedTrial,
    RunKind,
    Status,
    TrialResult,
    TrialStart,
    stable_id,
)
from plurai_observability.store import database
from plurai_observability.store.state_changes import restore_states
from plurai_observability.store.transcripts import TRANSCRIPT
from plurai_observability.util.errors import UsageError
from plurai_observability.util.json import loads

TRIALS_FOLDER = "trials"


@dataclass(kw_only=True)
class RunInfo:
    run_id: str
    started_at: float
    kind: RunKind = "bench"
    trials: int = 1
    """How often each scenario is played."""
    agent_version: str | None = None
    harness: str = ""
    """The path of `simulate.py`, or of the Benchmark's file."""
    fingerprint: dict[str, str] = field(default_factory=dict)
    """A hash for each part of the bench, which `--resume` compares."""
    options: dict[str, Any] = field(default_factory=dict)
    models: dict[str, str] | None = None
    """By role or variable. None in a run of the first release, which did not store them."""
    files: dict[str, str | None] = field(default_factory=dict)
    """A hash of each file that the agent read, by its path from the harness's folder. None marks
    one that the agent also writes, and which may therefore change."""
    planned: bool = True
    """False when results decided what was played, so that `trials` does not hold."""
    source_closed: bool = False
    """A run that is not `planned` has played all that it meant to."""


class TrialRow(NamedTuple):
    """The attempt that counts for a trial, without its events."""

    id: int
    set_id: str
    scenario_id: str
    trial: int
    status: Status
    folder: str
    """Relative to the run folder, with forward slashes."""


class RunStore:
    """An open run, for one thread. It may be read while the run is still being written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        has_wal = (folder / database.WAL_NAME).exists()
        self.connection = database.connect(folder)
        try:
            (info,) = self.connection.execute("SELECT info FROM run").fetchone()
            self.info = from_fields(RunInfo, _with_kind(loads(info)))
            lost = None if has_wal else self._trial_on_disk_only()
        except sqlite3.DatabaseError as error:
            self.close()
            raise UsageError(
                f"Cannot read {folder / database.FILE_NAME}: {error}. If the folder is a copy, "
                f"copy it again whole, with any {database.WAL_NAME}."
            ) from error
        if lost:
            self.close()
            raise UsageError(
                f"{folder} is missing its {database.WAL_NAME}, which holds the latest trials of a "
                f"run that was killed or still playing, such as {lost}. Copy that file too. If it "
                f"is gone, move {folder / TRIALS_FOLDER} elsewhere to go on without those trials."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def items(self) -> Iterator[DatasetItem]:
        for (item,) in self.connection.execute("SELECT item FROM scenarios ORDER BY position"):
            yield from_fields(DatasetItem, loads(item))

    def item(self, scenario_id: str) -> DatasetItem:
        query = "SELECT item FROM scenarios WHERE scenario_id = ?"
        (item,) = self.connection.execute(query, (scenario_id,)).fetchone()
        return from_fields(DatasetItem, loads(item))

    def planned_trials(self) -> int:
        """For a run without a plan, the trials that it holds."""
        if not self.info.planned:
            query = "SELECT count(finished) FROM trials WHERE NOT superseded"
            return int(self.connection.execute(query).fetchone()[0])
        (scenarios,) = self.connection.execute("SELECT count(*) FROM scenarios").fetchone()
        return int(scenarios) * self.info.trials

    def rows(self) -> Iterator[TrialRow]:
        """The attempt that counts of each finished trial, in the bench's order."""
        query = f"""
            SELECT t.id, s.set_id, s.scenario_id, t.trial, t.status,
                   '{TRIALS_FOLDER}/' || s.folder || '/' || t.trial
            FROM scenarios s JOIN trials t USING (scenario_id)
            WHERE t.finished IS NOT NULL AND NOT t.superseded ORDER BY s.position, t.trial"""
        return map(TrialRow._make, self.connection.execute(query))

    def trial(self, trial_id: int) -> FinishedTrial:
        query = "SELECT start, result FROM trials WHERE id = ?"
        start, result = self.connection.execute(query, (trial_id,)).fetchone()
        query = "SELECT event FROM events WHERE trial_id = ? ORDER BY id"
        events = [loads(event) for (event,) in self.connection.execute(query, (trial_id,))]
        restore_states(event for event in events if event["kind"] == "turn")
        return FinishedTrial(
            from_fields(TrialStart, loads(start)),
            events_from_json(events),
            TrialResult.from_json(loads(result)),
        )

    def replaced_attempts(self) -> dict[tuple[str, int], list[int]]:
        """The ids of the attempts that a later one replaced, by scenario id and trial."""
        query = "SELECT scenario_id, trial, id FROM trials WHERE superseded ORDER BY attempt"
        replaced: dict[tuple[str, int], list[int]] = {}
        for scenario_id, trial, trial_id in self.connection.execute(query):
            replaced.setdefault((scenario_id, trial), []).append(trial_id)
        return replaced

    def log(self, trial_id: int) -> str:
        """What the trial's process printed."""
        query = "SELECT log FROM trials WHERE id = ?"
        return self.connection.execute(query, (trial_id,)).fetchone()[0] or ""

    def _trial_on_disk_only(self) -> str | None:
        """A transcript is written after its commit, so one without a row shows lost commits."""
        query = """SELECT folder, s.scenario_id, group_concat(t.trial) FROM scenarios s
                   LEFT JOIN trials t ON t.scenario_id = s.scenario_id AND t.finished IS NOT NULL
                   GROUP BY s.position HAVING count(DISTINCT t.trial) < ?"""
        most = self.info.trials if self.info.planned else sys.maxsize
        for name, scenario_id, stored in self.connection.execute(query, (most,)):
            folder = f"{self.folder}/{TRIALS_FOLDER}/{name}"
            on_disk = set(os.listdir(folder)) if os.path.isdir(folder) else set()
            for trial in sorted(on_disk - set((stored or "").split(","))):
                with suppress(OSError, ValueError, LookupError):
                    found = loads(Path(folder, trial, TRANSCRIPT).read_bytes())
                    own_id = stable_id(self.info.run_id, scenario_id, int(trial), found["attempt"])
                    if found["trace_id"] == own_id:
                        return f"{TRIALS_FOLDER}/{name}/{trial}"
        return None


def _with_kind(info: dict[str, Any]) -> dict[str, Any]:
    """The first release stored no kind. Only a Benchmark's fingerprint has this part."""
    return {"kind": "benchmark" if "the Tasks" in info.get("fingerprint", ()) else "bench"} | info
