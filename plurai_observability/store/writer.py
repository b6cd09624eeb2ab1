"""Writes trials to a run folder, redacted, in grouped commits."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from plurai_observability.records.events import Event, TurnEvent
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import DatasetItem, FinishedTrial, TrialResult, TrialStart
from plurai_observability.store import database
from plurai_observability.store.folders import FolderNames
from plurai_observability.store.reader import TRIALS_FOLDER, RunInfo, RunStore
from plurai_observability.store.state_changes import CHANGES, changes_between
from plurai_observability.store.transcripts import TRANSCRIPT, remove_trial_files, write_trial_files
from plurai_observability.util.json import dumps, to_json

# A shorter turn is stored with its whole state, since comparing would cost more than it saves.
_SHORTEST_COMPARED_TURN = 4_000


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
    agent_state: dict[str, Any] = field(default_factory=dict)
    """That of the last turn, from which the next turn's is stored as changes."""


class RunWriter:
    """Gathers trials in memory, and stores them at each `commit`.

    Opening it discards what an interrupted run left of unfinished trials.
    """

    def __init__(self, store: RunStore, redactor: Redactor) -> None:
        self._store = store
        self.redactor = redactor
        self._names: FolderNames | None = None
        self._starts: list[tuple[Any, ...]] = []
        self._restamps: list[tuple[str, int]] = []
        self._events: list[tuple[int, str]] = []
        self._ends: list[tuple[Any, ...]] = []
        self._files: list[tuple[FinishedTrial, str]] = []
        self._counted_again: list[TrialStart] = []
        self._info_changed = False
        database.upgrade(store.connection)
        with store.connection as connection:
            unfinished = "SELECT id FROM trials WHERE finished IS NULL"
            connection.execute(f"DELETE FROM events WHERE trial_id IN ({unfinished})")
            connection.execute("DELETE FROM trials WHERE finished IS NULL")
        self._last_id, self._last_finished = store.connection.execute(
            "SELECT coalesce(max(id), 0), coalesce(max(finished), 0) FROM trials"
        ).fetchone()
        self._restore_files()

    def attempts_made(self) -> dict[tuple[str, int], int | None]:
        """For each trial that was begun: its attempts so far, or None when it is done.

        A trial that the provider failed says nothing of the agent, and so is not done.
        """
        query = """SELECT scenario_id, trial, max(attempt),
                          min(superseded OR status = 'provider_failed')
                   FROM trials WHERE finished IS NOT NULL GROUP BY scenario_id, trial"""
        return {
            (scenario_id, trial): attempts if is_open else None
            for scenario_id, trial, attempts, is_open in self._store.connection.execute(query)
        }

    def update_info(self, **fields: Any) -> None:
        """Changes fields of the `RunInfo`. They are stored with the next commit."""
        info = vars(self._store.info)
        if any(info[name] != value for name, value in fields.items()):
            info.update(fields)
            self._info_changed = True

    def add_scenario(self, item: DatasetItem) -> None:
        """Adds one that the run did not begin with, such as a variant. A known id is left alone."""
        with self._store.connection as connection:
            known = "SELECT 1 FROM scenarios WHERE scenario_id = ?"
            if not connection.execute(known, (item.scenario_id,)).fetchone():
                if self._names is None:
                    # All rows are read at once. SQLite refuses a write beside an unfinished read
                    # if delivery has written since that read began.
                    taken = connection.execute("SELECT folder FROM scenarios").fetchall()
                    self._names = FolderNames(name for (name,) in taken)
                _insert_scenarios(connection, [item], self._names, self.redactor)

    def prepare_run(self, trial: TrialStart) -> OpenTrial:
        self._last_id += 1
        stored = self.redactor.json(replace(trial, item=None))
        self._starts.append((self._last_id, trial.scenario_id, trial.trial, trial.attempt, stored))
        return OpenTrial(self._last_id, trial)

    def restamp(self, context: OpenTrial, started_at: float) -> None:
        context.start = replace(context.start, started_at=started_at)
        self._restamps.append((self.redactor.json(replace(context.start, item=None)), context.id))

    def record(self, context: OpenTrial, event: Event) -> None:
        self._add_event(context, *self.redactor.with_json(event))

    async def record_off_loop(self, context: OpenTrial, event: Event) -> None:
        """As `record`, while the event loop stays free of slow `redact:` patterns."""
        redactor = self.redactor
        self._add_event(context, *await redactor.off_loop(lambda: redactor.with_json(event)))

    def finish_run(self, context: OpenTrial, result: TrialResult) -> FinishedTrial:
        """Returns the trial as it is stored."""
        return self._add_end(context, *self._redacted_end(context, result))

    async def finish_off_loop(self, context: OpenTrial, result: TrialResult) -> FinishedTrial:
        redacted = await self.redactor.off_loop(lambda: self._redacted_end(context, result))
        return self._add_end(context, *redacted)

    def commit(self) -> None:
        if not (self._starts or self._events or self._ends or self._info_changed):
            return
        with self._store.connection as connection:
            if self._info_changed:
                connection.execute("UPDATE run SET info = ?", (to_json(self._store.info),))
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
            replaced = [each for start in self._counted_again for each in self._supersede(start)]
        files, self._info_changed = self._files, False
        self._starts, self._events, self._ends, self._files = [], [], [], []
        self._restamps, self._counted_again = [], []
        for trial, _ in replaced:
            remove_trial_files(self._trial_folder(trial.start))
        for trial, log in replaced + files:
            write_trial_files(self._trial_folder(trial.start), trial, log)

    def _add_event(self, context: OpenTrial, event: Event, stored: str) -> None:
        context.events.append(event)
        if isinstance(event, TurnEvent):
            before, context.agent_state = context.agent_state, event.agent_state
            if before and len(stored) >= _SHORTEST_COMPARED_TURN:
                fields = vars(event) | {CHANGES: changes_between(before, event.agent_state)}
                del fields["agent_state"]
                stored = min(stored, dumps(fields).decode(), key=len)
        self._events.append((context.id, stored))

    def _redacted_end(
        self, context: OpenTrial, result: TrialResult
    ) -> tuple[TrialResult, str, str]:
        return *self.redactor.with_json(result), self.redactor.text(context.log)

    def _add_end(
        self, context: OpenTrial, result: TrialResult, stored: str, log: str
    ) -> FinishedTrial:
        self._last_finished += 1
        self._ends.append(
            (self._last_finished, result.status, result.superseded, stored, log, context.id)
        )
        if context.start.attempt > 1 and not result.superseded:
            self._counted_again.append(context.start)
        finished = FinishedTrial(context.start, context.events, result)
        self._files.append((finished, log))
        return finished

    def _supersede(self, start: TrialStart) -> Iterator[tuple[FinishedTrial, str]]:
        """An attempt that `--resume` plays again counts until its replacement is stored."""
        execute = self._store.connection.execute
        query = """SELECT id FROM trials
                   WHERE scenario_id = ? AND trial = ? AND attempt < ? AND NOT superseded"""
        for (row,) in execute(query, (start.scenario_id, start.trial, start.attempt)).fetchall():
            earlier = self._store.trial(row)
            earlier.result.superseded = True
            result = dumps(earlier.result).decode()
            execute("UPDATE trials SET superseded = 1, result = ? WHERE id = ?", (result, row))
            yield earlier, self._store.log(row)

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
