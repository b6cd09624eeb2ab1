"""The schema of `run.sqlite`, and connections to it."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from plurai_observability.util.errors import UsageError

FORMAT = 2
"""Format 2 has the tables of format 1, and lets a turn hold only the changes to the agent's state.
So format 1 is read as it is, and is given the new number before any trial is added to it."""
FILE_NAME = "run.sqlite"
WAL_NAME = f"{FILE_NAME}-wal"
"""SQLite keeps the latest trials in this file while a run is played, and after it is killed."""
RUNS_FOLDER = Path("runs")

_SCHEMA = """
CREATE TABLE run (info TEXT NOT NULL);
CREATE TABLE scenarios (
    position INTEGER PRIMARY KEY,
    set_id TEXT NOT NULL,
    scenario_id TEXT NOT NULL UNIQUE,
    folder TEXT NOT NULL,
    item TEXT NOT NULL
);
-- A row per attempt. `finished` counts up in the order that attempts end; it is null until then.
CREATE TABLE trials (
    id INTEGER PRIMARY KEY,
    scenario_id TEXT NOT NULL,
    trial INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    start TEXT NOT NULL,
    finished INTEGER UNIQUE,
    status TEXT,
    superseded INTEGER NOT NULL DEFAULT 0,
    result TEXT,
    log TEXT,
    UNIQUE (scenario_id, trial, attempt)
);
CREATE TABLE events (id INTEGER PRIMARY KEY, trial_id INTEGER NOT NULL, event TEXT NOT NULL);
CREATE INDEX events_of_trial ON events (trial_id);
-- A platform, host and project that this run was sent to.
CREATE TABLE destinations (
    destination TEXT PRIMARY KEY,
    sink TEXT NOT NULL,
    used_at REAL NOT NULL,
    salted INTEGER NOT NULL DEFAULT 0,
    dataset_state TEXT
);
-- No row, or any state but 'delivered' and 'rejected', means that the trial is pending.
CREATE TABLE ledger (
    destination TEXT NOT NULL,
    trial_id INTEGER NOT NULL,
    state TEXT NOT NULL,
    maybe_sent INTEGER NOT NULL DEFAULT 0,
    sink_state TEXT,
    url TEXT,
    reason TEXT,
    PRIMARY KEY (destination, trial_id)
) WITHOUT ROWID;
"""


def holds_run(folder: Path) -> bool:
    return (folder / FILE_NAME).exists()


@contextmanager
def creating(folder: Path) -> Iterator[sqlite3.Connection]:
    """A new database, which takes its name only once it is whole."""
    draft = folder / f"{FILE_NAME}.new"
    draft.unlink(missing_ok=True)
    connection = sqlite3.connect(draft)
    try:
        connection.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA user_version = {FORMAT}; BEGIN; {_SCHEMA}"
        )
        yield connection
        connection.commit()
        connection.execute("PRAGMA journal_mode = WAL")
    finally:
        connection.close()
    draft.replace(folder / FILE_NAME)


def connect(folder: Path) -> sqlite3.Connection:
    """Opens a run's database, read-only if the folder is. Each thread needs its own connection."""
    path = folder / FILE_NAME
    if not path.is_file():
        if runs := sorted(str(each.parent) for each in folder.glob(f"*/{FILE_NAME}")):
            raise UsageError(f"{folder} holds runs, and is not one. Name one, such as {runs[-1]}.")
        raise UsageError(f"{folder} holds no {FILE_NAME}. Name a folder that 'plurai run' wrote.")
    try:
        is_writable = os.access(folder, os.W_OK) and os.access(path, os.W_OK)
        connection = sqlite3.connect(path, timeout=30) if is_writable else _read_only(path)
        (found,) = connection.execute("PRAGMA user_version").fetchone()
    except (sqlite3.DatabaseError, OSError) as error:
        raise UsageError(f"Cannot open {path}: {error}. Name an intact run folder.") from error
    if not 1 <= found <= FORMAT:
        connection.close()
        remedy = "Upgrade plurai-observability" if found > FORMAT else "Name an intact run folder"
        raise UsageError(
            f"{path} has format {found}, and this version reads 1 to {FORMAT}. {remedy}."
        )
    # With WAL this survives any crash of the process, at no fsync per commit.
    connection.execute("PRAGMA synchronous = NORMAL")
    return connection


def upgrade(connection: sqlite3.Connection) -> None:
    """Keeps an earlier release from misreading what this one is about to add."""
    if connection.execute("PRAGMA user_version").fetchone()[0] < FORMAT:
        connection.execute(f"PRAGMA user_version = {FORMAT}")


def _read_only(path: Path) -> sqlite3.Connection:
    """Any write raises. SQLite would otherwise need to create files beside the database."""
    wal = path.with_name(WAL_NAME)
    if not wal.exists():
        return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)
    # An empty name makes a temporary database, which is deleted when it is closed.
    private = sqlite3.connect("")
    with tempfile.TemporaryDirectory(prefix="plurai-") as scratch:
        for file in (path, wal):
            shutil.copyfile(file, Path(scratch, file.name))
        with closing(sqlite3.connect(Path(scratch, path.name))) as copied:
            copied.backup(private)
    private.execute("PRAGMA query_only = ON")
    return private
