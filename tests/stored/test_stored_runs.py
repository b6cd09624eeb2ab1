"""Run folders as each release wrote them. They are never regenerated."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from plurai_observability.records.redaction import Redactor
from plurai_observability.store.database import FORMAT
from plurai_observability.store.reader import RunStore
from plurai_observability.store.transcripts import transcript
from plurai_observability.store.writer import RunWriter
from tests.sinks.fake_collector import FakeCollector
from tests.support.benches import plurai

STATUSES = {
    "refund": "passed",
    "too eager": "failed",
    "crash": "agent_raised",
    "refuse": "not_valid",
}


@pytest.fixture
def run():
    return shutil.copytree(Path(__file__).with_name("format-1"), Path("run"))


def holds(now, then):
    """Everything of `then` is in `now`, which may have gained keys."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def test_it_opens_whole(run):
    with RunStore(run) as store:
        rows = list(store.rows())
        assert {row.scenario_id: row.status for row in rows} == STATUSES
        for row in rows:
            then = json.loads((run / row.folder / "transcript.json").read_bytes())
            now = json.loads(json.dumps(transcript(store.trial(row.id)), default=vars))
            assert holds(now | {"format": then["format"]}, then)


def test_it_is_reported_and_compared(run):
    assert plurai("report", run).returncode == 0
    assert "too eager" in (run / "report.html").read_text(encoding="utf-8")
    assert plurai("compare", run, run).returncode == 0


def test_it_syncs(run):
    with FakeCollector() as collector:
        assert plurai("sync", run, env=collector.environment()).returncode == 0
        spans = collector.spans()
    assert len({span.trace_id for span in spans}) == len(STATUSES)
    assert any("Remboursé: 40 €" in span.text for span in spans)
    assert json.loads((run / "summary.json").read_bytes())["delivery"]["delivered"] == len(STATUSES)


def test_format_1_is_upgraded_only_by_a_writer_and_loses_nothing(run):
    def read():
        with RunStore(run) as store:
            (number,) = store.connection.execute("PRAGMA user_version").fetchone()
            return number, [store.trial(row.id) for row in store.rows()]

    number, trials = read()
    assert (number, read()[0]) == (1, 1)
    with RunStore(run) as store:
        RunWriter(store, Redactor())
    assert read() == (FORMAT, trials)


def test_fields_and_events_of_a_later_release_are_passed_over(run):
    with closing(sqlite3.connect(run / "run.sqlite")) as database, database:
        for table, column in [
            *[("run", "info"), ("scenarios", "item"), ("events", "event")],
            *[("trials", "start"), ("trials", "result")],
        ]:
            database.execute(f"UPDATE {table} SET {column} = json_set({column}, '$.novel', 1)")
        database.execute("""INSERT INTO events (trial_id, event) VALUES (1, '{"kind":"new"}')""")
    assert plurai("report", run).returncode == 0
    assert "too eager" in (run / "report.html").read_text(encoding="utf-8")


def test_a_newer_format_is_refused_and_left_alone(run):
    with closing(sqlite3.connect(run / "run.sqlite")) as database:
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = (run / "run.sqlite").read_bytes()
    for command in (["report", run], ["compare", run, run], ["run", "--out", run, "--resume"]):
        done = plurai(*command)
        assert (done.returncode, "Upgrade plurai-observability" in done.stderr) == (2, True)
    assert (run / "run.sqlite").read_bytes() == before


def test_a_folder_of_runs_is_told_from_a_run(run):
    assert "Name one, such as run." in plurai("report", ".").stderr
