"""The spool: traces of programs that have no run folder, kept until the platform has them."""

import logging
import os
import sqlite3
import threading
import time
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from plurai_observability.store.presence import Presence, present_in

FILE_NAME = "spool.sqlite"
FORMAT = 1
REMEMBERED_TRACES = 10_000
"""How many delivered traces keep their id and progress, so that neither is given out twice."""
_REMEMBERED_WHEN_FULL = 100
_MEMORY_LIMIT = 100_000_000
_BUSY_SECONDS = 10.0

_SCHEMA = (
    """CREATE TABLE traces (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        destination TEXT NOT NULL,
        sink TEXT NOT NULL,
        project TEXT NOT NULL,
        record_content INTEGER NOT NULL,
        trace_id TEXT NOT NULL,
        salt TEXT NOT NULL DEFAULT '',
        fingerprint TEXT,  -- Null for a live conversation, whose id is random.
        state TEXT NOT NULL,
        writer TEXT NOT NULL,
        sender TEXT,
        due REAL NOT NULL,
        failures INTEGER NOT NULL DEFAULT 0,
        cut_short INTEGER NOT NULL DEFAULT 0,
        interrupted INTEGER NOT NULL DEFAULT 0,
        maybe_sent INTEGER NOT NULL DEFAULT 0,
        sink_state TEXT,
        experiment TEXT,
        reason TEXT,
        start TEXT,
        result TEXT,
        metrics TEXT,
        UNIQUE (trace_id, salt, destination)
    )""",
    "CREATE INDEX traces_by_due ON traces (state, destination, due)",
    "CREATE INDEX traces_being_sent ON traces (sender) WHERE sender IS NOT NULL",
    """CREATE TABLE events (
        id INTEGER PRIMARY KEY,
        trace INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE,
        event TEXT NOT NULL
    )""",
    "CREATE INDEX events_of_trace ON events (trace)",
    "CREATE TABLE losses (traces INTEGER NOT NULL)",
    "INSERT INTO losses VALUES (0)",
    f"PRAGMA user_version = {FORMAT}",
)
_THE_TRACE = "trace_id = :trace_id AND salt = :salt AND destination = :destination"

State = Literal["open", "pending", "rejected", "delivered"]
logger = logging.getLogger("plurai")


class Destination(NamedTuple):
    """Where a program sends its traces."""

    id: str
    sink: str
    project: str
    """Like `id`, but the same at every endpoint."""
    record_content: bool


class KnownTrace(NamedTuple):
    state: State
    fingerprint: str | None
    experiment: str | None


class StoredTrace(NamedTuple):
    """A trace that has been taken for sending. Its records are JSON text."""

    id: int
    salt: str
    failures: int
    record_content: bool
    cut_short: bool
    interrupted: bool
    maybe_sent: bool
    sink_state: str | None
    experiment: str | None
    start: str
    result: str | None
    """None for a conversation whose process ended before it did."""
    metrics: str | None
    events: list[str]


def holds_spool(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


class Spool:
    """One program's handle on a spool that other threads and processes may share.

    A trace is `open` while its conversation goes on, and then `pending`. A receipt makes it
    `rejected`, which only `plurai sync` undoes, or `delivered`, which deletes its content.

    What must stay true:

    - A pending trace has at most one `sender`, who marks it as maybe sent before sending it.
    - `writer` and `sender` name a `Presence`. When that is gone, any handle may end the open
      conversations of the writer, and free the traces of the sender.
    - No connection to the file is open during a fork, because SQLite's locks would not survive it.
    """

    def __init__(self, folder: Path, destination: Destination, limit: int) -> None:
        """Touches no file until it is first used. `limit` is in bytes."""
        self.folder = folder.absolute()
        self.limit = limit
        self.in_memory = False
        """The folder could not be written, so the traces last only as long as this process."""
        self._destination = destination
        self._name = uuid.uuid4().hex
        self._connection: sqlite3.Connection | None = None
        self._presence: Presence | None = None
        with _lock:
            _spools.add(self)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Makes the calls inside it one change. It may be nested."""
        with _lock:
            connection = self._connect()
            if connection.in_transaction:
                yield
                return
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if self._presence is None and not self.in_memory:
                    # Inside the transaction, so that no one takes it for a leftover meanwhile.
                    self._presence = Presence(self.folder / "writers", self._name)
                yield

    def close(self) -> None:
        """Leaves this handle's traces to others. A later call opens it again."""
        with _lock:
            self._disconnect()
            if self._presence:
                self._presence.end()
                self._presence = None

    # Writing.

    def has_room(self) -> bool:
        if self._size() < self.limit:
            return True
        self._forget_delivered(_REMEMBERED_WHEN_FULL)
        return self._size() < self.limit

    def count_losses(self, traces: int) -> None:
        self._change("UPDATE losses SET traces = traces + :traces", traces=traces)

    def begin_conversation(self, trace_id: str, start: str) -> None:
        self._change(
            """INSERT INTO traces
               (destination, sink, project, record_content, trace_id, state, writer, due, start)
               VALUES
               (:destination, :sink, :project, :content, :trace_id, 'open', :me, :now, :start)""",
            trace_id=trace_id,
            start=start,
        )

    def add_event(self, trace_id: str, event: str) -> None:
        self._change(
            f"""INSERT INTO events (trace, event) SELECT id, :event FROM traces
                WHERE {_THE_TRACE} AND state = 'open' AND NOT cut_short""",
            trace_id=trace_id,
            event=event,
        )

    def set_metrics(self, trace_id: str, metrics: str) -> bool:
        """Returns False if it is too late, because the platform may have the trace already."""
        query = f"UPDATE traces SET metrics = :metrics WHERE {_THE_TRACE} AND NOT maybe_sent"
        return bool(self._change(query, trace_id=trace_id, metrics=metrics))

    def cut_short(self, trace_id: str) -> bool:
        """Takes no more events for an open conversation. Returns False if that is no news."""
        query = f"""UPDATE traces SET cut_short = 1
                    WHERE {_THE_TRACE} AND state = 'open' AND NOT cut_short"""
        return bool(self._change(query, trace_id=trace_id))

    def end_conversation(self, trace_id: str, result: str) -> None:
        self._change(
            f"""UPDATE traces SET state = 'pending', due = :now, result = :result
                WHERE {_THE_TRACE} AND state = 'open'""",
            trace_id=trace_id,
            result=result,
        )

    def end_own_conversations(self) -> None:
        self._change("UPDATE traces SET state = 'pending' WHERE state = 'open' AND writer = :me")

    def find(self, trace_id: str, salt: str) -> KnownTrace | None:
        """Also renews the memory of a delivered trace, since its id is still in use."""
        with self.transaction():
            query = f"UPDATE traces SET due = :now WHERE {_THE_TRACE} AND state = 'delivered'"
            self._change(query, trace_id=trace_id, salt=salt)
            query = f"SELECT state, fingerprint, experiment FROM traces WHERE {_THE_TRACE}"
            rows = self._read(query, trace_id=trace_id, salt=salt)
        return KnownTrace(*rows[0]) if rows else None

    def put(self, events: Sequence[str], *, keep_progress: bool, **columns: object) -> None:
        """Makes a whole trace pending, in place of any earlier version of itself.

        Unless `keep_progress`, a trace that was delivered before is sent from its start.
        """
        with self.transaction():
            self._change(
                """INSERT INTO traces
                   (destination, sink, project, record_content, state, writer, due, trace_id, salt,
                    fingerprint, maybe_sent, sink_state, experiment, start, result, metrics)
                   VALUES
                   (:destination, :sink, :project, :content, 'pending', :me, :now, :trace_id, :salt,
                    :fingerprint, :maybe_sent, :sink_state, :experiment, :start, :result, :metrics)
                   ON CONFLICT (trace_id, salt, destination) DO UPDATE SET
                    sink_state = CASE WHEN :keep OR state != 'delivered' THEN sink_state END,
                    state = 'pending', writer = :me, sender = NULL, due = :now,
                    experiment = :experiment, start = :start, result = :result, metrics = :metrics
                """,
                keep=keep_progress,
                **columns,
            )
            ((row,),) = self._read(f"SELECT id FROM traces WHERE {_THE_TRACE}", **columns)
            self._change("DELETE FROM events WHERE trace = :row", row=row)
            insert = "INSERT INTO events (trace, event) VALUES (?, ?)"
            self._connect().executemany(insert, ((row, event) for event in events))

    # Sending. `own` limits a call to the traces that this handle wrote, and `through` to those
    # that had begun when `last_id` returned it.

    def last_id(self) -> int:
        return int(self._read("SELECT coalesce(max(id), 0) FROM traces")[0][0])

    def next_due(self, *, own: bool, through: int | None) -> float | None:
        """When the first pending trace is due, even if another sender has it just now."""
        query = f"SELECT due FROM traces WHERE {_pending(own, through)} ORDER BY due LIMIT 1"
        return next((float(due) for (due,) in self._read(query)), None)

    def due_failures(self, most: int, *, own: bool, through: int | None) -> list[tuple[int, int]]:
        """The id and the count of failed tries of each trace that may be sent now, in order."""
        return self._read(
            f"""SELECT id, failures FROM traces
                WHERE {_pending(own, through)} AND due <= :now AND coalesce(sender, :me) = :me
                ORDER BY due LIMIT :most""",
            most=most,
        )

    def take(self, row: int) -> StoredTrace:
        """Makes this handle the sender. Call it in the transaction that found the trace due."""
        (columns,) = self._read(
            f"SELECT {', '.join(StoredTrace._fields[:-1])} FROM traces WHERE id = :row", row=row
        )
        events = self._read("SELECT event FROM events WHERE trace = :row ORDER BY id", row=row)
        self._change(
            "UPDATE traces SET sender = :me, interrupted = 1, maybe_sent = 1 WHERE id = :row",
            row=row,
        )
        return StoredTrace._make([*columns, [event for (event,) in events]])

    def settle(self, row: int, state: State, **columns: object) -> None:
        """Records a receipt: `delay`, `failed`, `maybe_sent`, `sink_state` and `reason`."""
        with self.transaction():
            taken = "id = :row AND sender = :me"
            if state == "delivered" and self._change(
                f"DELETE FROM traces WHERE {taken} AND fingerprint IS NULL", row=row
            ):
                return
            settled = self._change(
                f"""UPDATE traces SET state = :state, sender = NULL, interrupted = 0,
                    due = :now + :delay, failures = failures + :failed, maybe_sent = :maybe_sent,
                    sink_state = :sink_state, reason = :reason WHERE {taken}""",
                row=row,
                state=state,
                **columns,
            )
            if settled and state == "delivered":
                self._change("DELETE FROM events WHERE trace = :row", row=row)
                query = "UPDATE traces SET start = NULL, result = NULL, metrics = NULL"
                self._change(f"{query} WHERE id = :row", row=row)
                # Often enough to hold the bound within a hundredth, and seldom enough to be free.
                if row % 100 == 0:
                    self._forget_delivered(REMEMBERED_TRACES)

    def newest_pending(self, most: int) -> list[tuple[str, float, bool]]:
        """The trace id, due time and `maybe_sent` of this handle's last pending traces."""
        return self._read(
            f"""SELECT trace_id, due, maybe_sent FROM traces NOT INDEXED
                WHERE {_pending(True, None)} ORDER BY id DESC LIMIT :most""",
            most=most,
        )[::-1]

    def count_pending(self, *, own: bool, through: int | None = None, most: int = -1) -> int:
        query = (
            f"SELECT count(*) FROM (SELECT 1 FROM traces WHERE {_pending(own, through)} LIMIT :n)"
        )
        return int(self._read(query, n=most)[0][0])

    def recover(self) -> None:
        """Frees what was left by writers and senders that are gone."""
        if self.in_memory:
            return
        with self.transaction():
            present = present_in(self.folder / "writers")
            names = self._read(
                """SELECT writer FROM traces WHERE state = 'open'
                   UNION SELECT sender FROM traces WHERE sender IS NOT NULL"""
            )
            for name in {name for (name,) in names} - present - {self._name}:
                ended = "UPDATE traces SET state = 'pending' WHERE state = 'open' AND writer = :it"
                self._change(ended, it=name)
                self._change("UPDATE traces SET sender = NULL WHERE sender = :it", it=name)

    # What `plurai sync` does and reports.

    def redirect(self, *, other_projects: bool) -> None:
        """Gives this destination the traces that were meant for another endpoint or platform.

        They stay `maybe_sent`, since two addresses may name one server.
        """
        self._change(
            """UPDATE OR IGNORE traces SET destination = :destination, sink = :sink,
               project = :project, sink_state = NULL, experiment = NULL, failures = 0
               WHERE state IN ('pending', 'rejected') AND sender IS NULL
               AND destination != :destination AND (:any OR sink != :sink OR project = :project)""",
            any=other_projects,
        )

    def reopen_rejected(self) -> None:
        self._change(
            """UPDATE traces SET state = 'pending'
               WHERE state = 'rejected' AND destination = :destination"""
        )

    def rejections(self) -> list[tuple[str, str]]:
        """The trace id and the reason of each rejected trace."""
        return self._read(
            """SELECT trace_id, reason FROM traces
               WHERE state = 'rejected' AND destination = :destination ORDER BY id"""
        )

    def count_for_other_destinations(self) -> int:
        query = """SELECT count(*) FROM traces
                   WHERE state IN ('pending', 'rejected') AND destination != :destination"""
        return int(self._read(query)[0][0])

    def count_open(self) -> int:
        return int(self._read("SELECT count(*) FROM traces WHERE state = 'open'")[0][0])

    def take_losses(self) -> int:
        """How many traces were dropped or cut short at the size limit since the last call."""
        with self.transaction():
            ((lost,),) = self._read("SELECT traces FROM losses")
            self.count_losses(-lost)
        return int(lost)

    def open_file(self) -> None:
        """Raises `OSError` or `sqlite3.Error` where any other call would turn to memory."""
        with _lock:
            self._connection = self._connection or _open_folder(self.folder)

    def _size(self) -> int:
        query = """SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        return int(self._read(query)[0][0])

    def _forget_delivered(self, keep: int) -> None:
        self._change(
            """DELETE FROM traces WHERE id IN (SELECT id FROM traces WHERE state = 'delivered'
               ORDER BY due DESC LIMIT -1 OFFSET :keep)""",
            keep=keep,
        )

    def _read(self, query: str, **values: object) -> list[Any]:
        with _lock:
            return self._connect().execute(query, self._with_own(values)).fetchall()

    def _change(self, query: str, **values: object) -> int:
        """Returns the number of rows that it changed."""
        with _lock:
            if (connection := self._connect()).in_transaction:
                return connection.execute(query, self._with_own(values)).rowcount
            with self.transaction():
                return connection.execute(query, self._with_own(values)).rowcount

    def _with_own(self, values: dict[str, object]) -> dict[str, object]:
        destination, sink, project, content = self._destination
        return {
            "destination": destination,
            "sink": sink,
            "project": project,
            "content": content,
            "salt": "",
            "me": self._name,
            "now": time.time(),
            **values,
        }

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            try:
                self._connection = _open_folder(self.folder)
            except (OSError, sqlite3.Error) as error:
                if _is_busy(error):
                    raise
                logger.error(
                    "Cannot use the spool %s: %s. Traces now wait in memory, and are lost if the "
                    "process ends first. Set PLURAI__SPOOL to a folder that can be written to.",
                    self.folder,
                    error,
                )
                self._connection = _open(":memory:")
                self.in_memory, self.limit = True, min(self.limit, _MEMORY_LIMIT)
        return self._connection

    def _disconnect(self) -> None:
        if self._connection and not self.in_memory:
            self._connection.close()
            self._connection = None

    def _become_the_childs(self) -> None:
        """The parent keeps its traces, and the child writes under a name of its own."""
        if self._presence:
            self._presence.disown()
        self._name, self._presence = uuid.uuid4().hex, None
        self._connection, self.in_memory = None, False


def _pending(own: bool, through: int | None) -> str:
    condition = "state = 'pending' AND destination = :destination"
    condition += " AND writer = :me" if own else ""
    return condition if through is None else f"{condition} AND +id <= {through:d}"


def _open_folder(folder: Path) -> sqlite3.Connection:
    if not holds_spool(folder):
        # It holds real users' conversations, which are neither for other accounts nor for git.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            return _open(folder / FILE_NAME)
        except sqlite3.Error as error:
            # SQLite does not wait when two processes switch a new file to WAL together.
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _open(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        # With WAL, a commit survives any crash of the process and needs no fsync.
        connection.executescript(
            """PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
               PRAGMA journal_size_limit = 4000000; PRAGMA foreign_keys = ON;
               PRAGMA secure_delete = ON; BEGIN IMMEDIATE;"""
        )
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise sqlite3.DatabaseError("a later release of plurai-observability wrote it")
        for statement in () if found else _SCHEMA:
            connection.execute(statement)
        connection.commit()
    except BaseException:
        connection.close()
        raise
    return connection


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


_lock = threading.RLock()
"""Held for every use of any spool, and during a fork."""
_spools: "weakref.WeakSet[Spool]" = weakref.WeakSet()


def _before_fork() -> None:
    _lock.acquire()
    for spool in _spools:
        spool._disconnect()


def _after_fork_in_child() -> None:
    for spool in _spools:
        spool._become_the_childs()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_lock.release, after_in_child=_after_fork_in_child
    )
