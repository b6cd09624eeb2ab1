"""Writes trials to a run folder, redacted, in grouped commits."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from plurai_observability.records.events import Event
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import DatasetItem, FinishedTrial, TrialResult, TrialStart
from plurai_observability.store import database
from plurai_observability.store.folders import FolderNames
from plurai_observability.store.reader import TRIALS_FOLDER, RunInfo, RunStore
from plurai_observability.store.transcripts import TRANSCRIPT, write_trial_files
from plurai_observability.util.json import to_json


def create_run(
    folder: Path, info: RunInfo, items: Sequence[DatasetItem], redactor: Redactor
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if info.agent_version:
        label = redactor.text(info.agent_version)
        info = replace(info, agent_version=label, options=info.options | {"agent_version": label})
    with database.creating(folder) as connection:
        connection.execute("INSERT INTO run VALUES (?)", (to_json(info),))
        _insert_scenarios(connection, items, FolderNames(), redactor)


def _insert_scenarios(
    connection: sqlite3.Connection,
    items: Sequence[DatasetItem],
    names: FolderNames,
    redactor: Redactor,
) -> None:
    connection.executemany(
        "INSERT INTO scenarios (set_id, scenario_id, folder, item) VALUES (?, ?, ?, ?)",
        (
            (item.set_id, item.scenario_id, names.take(item.scenario_id), redactor.json(item))
            for item in items
        ),
    )


def forget_unplayed_scenarios(store: RunStore) -> None:
    """Narrows a run to the scenarios that it began, when other runs have played the rest."""
    with store.connection as connection:
        connection.execute(
            "DELETE FROM scenarios WHERE scenario_id NOT IN (SELECT scenario_id FROM trials)"
        )
        store.info.options["scenario_id"] = [item.scenario_id for item in store.items()]
        connection.execute("UPDATE run SET info = ?", (to_json(store.info),))


@dataclass
class OpenTrial:
    id: int
    start: TrialStart
    events: list[Event] = field(default_factory=list)
    log: str = ""
    """What the child printed. Set it before `finish_run`."""


class RunWriter:
    """Takes trials as a sink does, with no I/O, and stores them at each `commit`.

    Opening it discards what an interrupted run left of unfinished trials.
    """

    def __init__(self, store: RunStore, redactor: Redactor) -> None:
        self._store = store
        self._redactor = redactor
        self._names: FolderNames | None = None
        self._starts: list[tuple[Any, ...]] = []
        self._restamps: list[tuple[str, int]] = []
        self._events: list[tuple[int, str]] = []
        self._ends: list[tuple[Any, ...]] = []
        self._files: list[tuple[FinishedTrial, str]] = []
        with store.connection as connection:
            unfinished = "SELECT id FROM trials WHERE finished IS NULL"
            connection.execute(f"DELETE FROM events WHERE trial_id IN ({unfinished})")
            connection.execute("DELETE FROM trials WHERE finished IS NULL")
        self._last_id, self._last_finished = store.connection.execute(
            "SELECT coalesce(max(id), 0), coalesce(max(finished), 0) FROM trials"
        ).fetchone()
        self._restore_files()

    def attempts_made(self) -> dict[tuple[str, int], int | None]:
        """For each trial that was begun: its superseded attempts, or None when it is done."""
        query = """SELECT scenario_id, trial, count(*), min(superseded)
                   FROM trials WHERE finished IS NOT NULL GROUP BY scenario_id, trial"""
        return {
            (scenario_id, trial): attempts if all_superseded else None
            for scenario_id, trial, attempts, all_superseded in self._store.connection.execute(
                query
            )
        }

    def add_scenario(self, item: DatasetItem) -> None:
        """Adds one that the run did not begin with, such as a variant. A known id is left alone."""
        with self._store.connection as connection:
            known = "SELECT 1 FROM scenarios WHERE scenario_id = ?"
            if not connection.execute(known, (item.scenario_id,)).fetchone():
                taken = (name for (name,) in connection.execute("SELECT folder FROM scenarios"))
                self._names = self._names or FolderNames(taken)
                _insert_scenarios(connection, [item], self._names, self._redactor)

    def prepare_run(self, trial: TrialStart) -> OpenTrial:
        self._last_id += 1
        stored = self._redactor.json(replace(trial, item=None))
        self._starts.append((self._last_id, trial.scenario_id, trial.trial, trial.attempt, stored))
        return OpenTrial(self._last_id, trial)

    def restamp(self, context: OpenTrial, started_at: float) -> None:
        context.start = replace(context.start, started_at=started_at)
        self._restamps.append((self._redactor.json(replace(context.start, item=None)), context.id))

    def record(self, context: OpenTrial, event: Event) -> None:
        event, stored = self._redactor.with_json(event)
        context.events.append(event)
        self._events.append((context.id, stored))

    def finish_run(self, context: OpenTrial, result: TrialResult) -> FinishedTrial:
        """Returns the trial as it is stored."""
        self._last_finished += 1
        result, stored = self._redactor.with_json(result)
        log = self._redactor.text(context.log)
        self._ends.append(
            (self._last_finished, result.status, result.superseded, stored, log, context.id)
        )
        finished = FinishedTrial(context.start, context.events, result)
        self._files.append((finished, log))
        return finished

    def commit(self) -> None:
        if not (self._starts or self._events or self._ends):
            return
        with self._store.connection as connection:
            connection.executemany(
                "INSERT INTO trials (id, scenario_id, trial, attempt, start) VALUES (?,?,?,?,?)",
                self._starts,
            )
            connection.executemany("UPDATE trials SET start = ? WHERE id = ?", self._restamps)
            connection.executemany(
                "INSERT INTO events (trial_id, event) VALUES (?, ?)", self._events
            )
            connection.executemany(
                "UPDATE trials SET finished=?, status=?, superseded=?, result=?, log=? WHERE id=?",
                self._ends,
            )
        files, self._restamps = self._files, []
        self._starts, self._events, self._ends, self._files = [], [], [], []
        for trial, log in files:
            write_trial_files(self._trial_folder(trial.start), trial, log)

    def _trial_folder(self, start: TrialStart) -> str:
        query = "SELECT folder FROM scenarios WHERE scenario_id = ?"
        (name,) = self._store.connection.execute(query, (start.scenario_id,)).fetchone()
        return f"{self._store.folder}/{TRIALS_FOLDER}/{name}/{start.trial}"

    def _restore_files(self) -> None:
        """A kill can come between a commit and the files that derive from it."""
        for row in list(self._store.rows()):
            path = self._store.folder / row.folder / TRANSCRIPT
            if not (path.exists() and path.read_bytes().endswith(b"\n}\n")):
                trial, log = self._store.trial(row.id), self._store.log(row.id)
                write_trial_files(str(path.parent), trial, log)
