"""What each destination has of a run, and the lock that allows one sender at a time."""

import json
import sqlite3
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from plurai_observability.records.events import from_fields
from plurai_observability.util.json import to_json

LOCK_FILE = "delivery.lock"
SENDING = "sending"
"""The state of a trial from just before a flush until its receipt."""


class Entry(NamedTuple):
    trial_id: int
    state: str = "pending"
    maybe_sent: bool = False
    sink_state: dict[str, Any] | None = None
    url: str | None = None
    reason: str | None = None


@dataclass
class DatasetState:
    experiments: dict[str, dict[str, Any]] = field(default_factory=dict)
    urls: dict[str, str] = field(default_factory=dict)
    complete_for: int | None = None
    """How many trials had been delivered at the last final sync."""
    id_scheme: int = 1
    """The way in which ids are derived for this destination. The first release stored none."""
    claimed_by: str | None = None
    """The destination that took over these records from the first release."""


class Ledger:
    """One destination's records. Every change is committed at once."""

    def __init__(self, connection: sqlite3.Connection, destination: str) -> None:
        self._connection = connection
        self._destination = destination

    @property
    def destination(self) -> str:
        return self._destination

    def register(self, sink: str) -> None:
        """Makes this the destination that the run's summary describes."""
        with self._connection:
            self._run(
                """INSERT INTO destinations (destination, sink, used_at) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET used_at = ?3""",
                sink,
                time.time(),
            )

    def adopt(self, former: str) -> "Ledger":
        """The first release's ledger under the name `former`, if this destination continues it.

        Several of today's destinations may share a former name, and the first to ask gets it.
        """
        old = Ledger(self._connection, former)
        state = old.dataset_state()
        is_free = state.id_scheme == 1 and state.claimed_by in (None, self._destination)
        if not (is_free and old._is_registered()):
            return self
        if former != self._destination and self._is_registered():
            return self
        old.write_dataset_state(replace(state, claimed_by=self._destination))
        return old

    def choose_id_scheme(self, newest: int) -> int:
        """The newest, unless something was sent here under an older one. Call it with the lock."""
        state = self.dataset_state()
        sent = self._run("SELECT 1 FROM ledger WHERE destination = ?1 AND maybe_sent").fetchone()
        if state.id_scheme != newest and not (sent or any(state.experiments.values())):
            self.write_dataset_state(state := replace(state, id_scheme=newest))
        return state.id_scheme

    def choose_salt(self) -> str:
        """What to mix into the run's ids here, since some platforms keep ids unique server-wide.

        It is empty unless another destination of the same sink may hold the run's own ids, and
        never changes once anything may have been sent here. Call it with the lock.
        """
        with self._connection:
            self._run(
                """UPDATE destinations AS own SET salted = EXISTS (
                       SELECT 1 FROM destinations other JOIN ledger USING (destination)
                       WHERE other.sink = own.sink AND maybe_sent AND NOT other.salted)
                   WHERE destination = ?1 AND NOT EXISTS (
                       SELECT 1 FROM ledger WHERE destination = ?1 AND maybe_sent)"""
            )
        (salted,) = self._run("SELECT salted FROM destinations WHERE destination = ?1").fetchone()
        return self._destination if salted else ""

    def reopen_rejected(self) -> None:
        with self._connection:
            self._run(
                "UPDATE ledger SET state = 'retry' WHERE destination = ?1 AND state = 'rejected'"
            )

    def delivered(self) -> list[int]:
        """The ids of the trials that are delivered."""
        query = "SELECT trial_id FROM ledger WHERE destination = ?1 AND state = 'delivered'"
        return [trial_id for (trial_id,) in self._run(query)]

    def begun(self) -> list[int]:
        """The ids of the trials of which anything may have been sent."""
        query = "SELECT trial_id FROM ledger WHERE destination = ?1 AND maybe_sent"
        return [trial_id for (trial_id,) in self._run(query)]

    def pending_after(self, finished: int) -> list[tuple[int, int]]:
        """The pending trials whose `finished` number is above the given one, as (number, id)."""
        return self._run(
            """SELECT finished, id FROM trials
               LEFT JOIN ledger ON destination = ?1 AND trial_id = id
               WHERE finished > ?2 AND coalesce(state, '') NOT IN ('delivered', 'rejected')
               ORDER BY finished""",
            finished,
        ).fetchall()

    def stored_size(self, trial_id: int) -> int:
        query = "SELECT total(length(CAST(event AS BLOB))) FROM events WHERE trial_id = ?"
        return int(self._connection.execute(query, (trial_id,)).fetchone()[0])

    def begin_sending(self, trial_ids: Sequence[int]) -> list[Entry]:
        """Records that these may be sent from now on. Returns their entries as they were."""
        before = [self.entry(trial_id) for trial_id in trial_ids]
        self.write(entry._replace(state=SENDING, maybe_sent=True) for entry in before)
        return before

    def write(self, entries: Iterable[Entry]) -> None:
        rows = [
            (self._destination, e.trial_id, e.state, e.maybe_sent, to_json(e.sink_state), *e[4:])
            for e in entries
        ]
        with self._connection:
            self._connection.executemany("REPLACE INTO ledger VALUES (?,?,?,?,?,?,?)", rows)

    def counts(self) -> tuple[int, int, int]:
        """How many trials are delivered, pending and rejected."""
        finished, delivered, rejected = self._run(
            """SELECT (SELECT count(finished) FROM trials),
                      total(state = 'delivered'), total(state = 'rejected')
               FROM ledger WHERE destination = ?1"""
        ).fetchone()
        return int(delivered), int(finished - delivered - rejected), int(rejected)

    def rejections(self) -> list[tuple[str, int, str]]:
        """The scenario, trial number and reason of each rejected trial."""
        return self._run(
            """SELECT scenario_id, trial, reason FROM ledger JOIN trials ON id = trial_id
               WHERE destination = ?1 AND state = 'rejected' ORDER BY id"""
        ).fetchall()

    def dataset_state(self) -> DatasetState:
        row = self._run("SELECT dataset_state FROM destinations WHERE destination = ?1").fetchone()
        return from_fields(DatasetState, json.loads(row[0])) if row and row[0] else DatasetState()

    def write_dataset_state(self, state: DatasetState) -> None:
        with self._connection:
            query = "UPDATE destinations SET dataset_state = ?2 WHERE destination = ?1"
            self._run(query, to_json(state))

    def entry(self, trial_id: int) -> Entry:
        row = self._run(
            """SELECT state, maybe_sent, sink_state, url, reason FROM ledger
               WHERE destination = ?1 AND trial_id = ?2""",
            trial_id,
        ).fetchone()
        if row is None:
            return Entry(trial_id)
        return Entry(trial_id, row[0], bool(row[1]), json.loads(row[2]), row[3], row[4])

    def _is_registered(self) -> bool:
        return bool(self._run("SELECT 1 FROM destinations WHERE destination = ?1").fetchone())

    def _run(self, query: str, *more: object) -> sqlite3.Cursor:
        """`?1` is the destination."""
        return self._connection.execute(query, (self._destination, *more))
