"""Growing agent states, and folders that are read-only or were copied in part."""

import copy
import json
import os
import random
import shutil
import sqlite3
from pathlib import Path

import pytest

from plurai_observability.records.events import ModelCall, TurnEvent
from plurai_observability.records.redaction import Redactor
from plurai_observability.records.trials import DatasetItem, TrialResult, TrialStart
from plurai_observability.store.reader import RunInfo, RunStore
from plurai_observability.store.state_changes import CHANGES, changes_between, restore_states
from plurai_observability.store.transcripts import read_transcript
from plurai_observability.store.writer import RunWriter, create_run
from plurai_observability.util.errors import UsageError

TRANSCRIPT = Path("run/trials/a/1/transcript.json")


def open_run_with(turns):
    """The store is left open, as a killed run leaves it."""
    items = [DatasetItem(set_id="s", scenario_id="a")]
    create_run(Path("run"), RunInfo(run_id="r", started_at=0), items, Redactor())
    store = RunStore(Path("run"))
    writer = RunWriter(store, Redactor())
    trial = writer.prepare_run(TrialStart(run_id="r", set_id="s", scenario_id="a", started_at=0))
    for turn in turns:
        writer.record(trial, turn)
    writer.finish_run(trial, TrialResult(status="passed", ended_at=1))
    writer.commit()
    return store


def random_value(chance, depth=0):
    kind = chance.randrange(5 if depth < 3 else 3)
    if kind == 3:
        return [random_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    if kind == 4:
        keys = chance.sample(["a", "b", "set", "path"], chance.randrange(4))
        return {key: random_value(chance, depth + 1) for key in keys}
    return chance.choice([None, True, 1, 1.0, 0, "", "a", "ab", "ba", "aba"])


def test_any_sequence_of_states_comes_back_exactly():
    chance = random.Random(5)
    for _ in range(1500):
        states = [{key: random_value(chance) for key in "xy"} for _ in range(4)]
        pairs = zip([{}, *states], states, strict=False)
        turns = copy.deepcopy([{CHANGES: changes_between(*pair)} for pair in pairs])
        restore_states(turns)
        assert json.dumps([turn["agent_state"] for turn in turns]) == json.dumps(states)


def test_a_growing_state_is_stored_once_and_read_whole():
    notes = [f"{number:04} " * 200 for number in range(60)]
    states = [
        {"notes": notes[:n], "newest first": notes[:n][::-1], "log": "".join(notes[:n]), "n": n}
        for n in range(1, 61)
    ]
    turns = [TurnEvent(index=n, agent_state=state) for n, state in enumerate(states, 1)]
    with open_run_with(turns) as store:
        assert store.trial(1).events == turns
    assert [turn["agent_state"] for turn in read_transcript(TRANSCRIPT)["turns"]] == states
    assert json.loads(TRANSCRIPT.read_text())["turns"][-1]["agent_state"] == states[-1]
    size = sum(file.stat().st_size for file in Path("run").rglob("*") if file.is_file())
    assert size < 6 * len(json.dumps(states[-1]))


def test_a_small_transcript_has_whole_states_and_no_empty_optional_fields():
    turns = [TurnEvent(index=n, agent_state={"n": n}, model_calls=[ModelCall()]) for n in (1, 2, 3)]
    open_run_with(turns).close()
    written = json.loads(TRANSCRIPT.read_text())
    assert (written["format"], written["turns"][1]["agent_state"]) == (1, {"n": 2})
    (call,) = written["turns"][0]["model_calls"]
    assert "cost" in call and not {"prompt", "replayed", "tool_definitions"} & set(call)


@pytest.mark.parametrize("killed", [False, True])
def test_a_read_only_folder_is_read_whole_and_left_as_it_is(killed, monkeypatch):
    with open_run_with([TurnEvent(index=1, reply="hi")]) as store:
        if not killed:
            store.close()
        folder = shutil.copytree("run", Path("read only?#"), ignore=lambda *_: ["run.sqlite-shm"])
    before = sorted(folder.iterdir())
    # Permissions do not bind root, who runs the tests in many containers.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    with RunStore(folder) as store:
        assert store.trial(1).events[0].reply == "hi"
        assert sorted(folder.iterdir()) == before
        with pytest.raises(sqlite3.Error):
            store.connection.execute("DELETE FROM events")


def test_a_copy_without_its_wal_says_so():
    with open_run_with([]):
        folder = shutil.copytree("run", Path("copy"), ignore=shutil.ignore_patterns("*.sqlite-*"))
    with pytest.raises(UsageError, match=r"missing its run\.sqlite-wal.*trials/a/1"):
        RunStore(folder)
    (folder / "trials").rename("elsewhere")
    with RunStore(folder) as store:
        assert list(store.rows()) == []
