"""A run, a spool and a cache of the agent's model calls, as they were first stored.

They are never regenerated. The bench beside them made the run and the cache.
"""

import json
import shutil
from pathlib import Path

import pytest

from plurai.observability import read_transcript
from plurai_observability.store.reader import RunStore
from plurai_observability.store.transcripts import transcript
from tests.sinks.fake_collector import FakeCollector
from tests.stored.test_stored_runs import holds
from tests.support.benches import plurai, run_bench

STATUSES = {"refund": "passed", "too eager": "failed"}


@pytest.fixture(autouse=True)
def stored(connection_log):
    shutil.copytree(Path(__file__).with_name("format-2"), ".", dirs_exist_ok=True)


def test_the_run_opens_whole_with_every_state():
    with RunStore(Path("run")) as store:
        rows = list(store.rows())
        assert {row.scenario_id: row.status for row in rows} == STATUSES
        for row in rows:
            then = read_transcript(Path("run", row.folder, "transcript.json"))
            now = json.loads(json.dumps(transcript(store.trial(row.id)), default=vars))
            assert holds(now, then)
        turns = transcript(store.trial(rows[0].id))["turns"]
    assert [len(turn["agent_state"]["notes"]) for turn in turns] == [1, 2, 3]


@pytest.mark.parametrize(("folder", "traces"), [("run", 2), ("spool", 1)])
def test_it_syncs(folder, traces):
    with FakeCollector() as collector:
        done = plurai("sync", folder, env=collector.environment())
        spans = collector.spans()
    assert len({span.trace_id for span in spans}) == traces, done.stdout + done.stderr
    assert any("Remboursé: 40 €" in span.text for span in spans)


def test_the_cache_replays_with_no_model_and_the_same_verdicts():
    run = run_bench("bench", "--cache", "replay", env={"MODEL_URL": "http://127.0.0.1:9/v1"})
    assert {name: run.transcript(name)["status"] for name in STATUSES} == STATUSES
    assert plurai("compare", "run", "out").returncode == 0
