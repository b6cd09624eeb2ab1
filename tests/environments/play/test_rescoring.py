"""`plurai rescore` on a Benchmark's run gives a right verdict, or none."""

from pathlib import Path

import pytest

from plurai_observability import Settings
from plurai_observability.api.rescore import Rescore
from plurai_observability.runner.options import RunOptions
from plurai_observability.runner.progress import RunObserver
from plurai_observability.store.reader import RunStore
from tests.environments.playing import play, write
from tests.support.benches import Run, plurai

SOURCE = """
import datetime, random
from pydantic import PrivateAttr

LEDGER, LIMITS, calls = [], {"most": 5}, 0

class Page(State):
    day: datetime.date | None = None
    marks: set[int] = set()
    loose: list = []
    card: str = ""
    lot: float = 0
    _hidden: int = PrivateAttr(0)

class Diary(App[Page]):
    def reset(self, initial_state):
        if self.state.lot:
            self.state.lot = random.random()

    @action
    def note(self, how: str):
        global calls
        calls += 1
        LEDGER.append(how)
        with open("acted", "a") as file:
            print(how, file=file)
        self.state.day, self.state.marks = datetime.date(2026, 3, 1), {1, 2}
        if how == "tuple":
            self.state.loose.append((1, 2))
        self.state._hidden = int(how == "private")
        self.state.card = "4111-2222" if how == "card" else ""
        return self.state.card

    @action(read_only=True)
    def marks(self):
        return len(self.state.marks)

class Writer(Harness):
    def run(self, task, agent, environment):
        environment.step("note", {"how": task.id})
        return 1 / 0 if task.id == "crash" else "Done."

diary = Diary()

def swallows(trial):
    try:
        return trial.query("marks") == 2
    except Exception:
        return False

SCORES = {
    "state": lambda t: t.state.day.month == 3 and t.state.marks == {1, 2},
    "steps": lambda t: [(s.number, s.action, s.failed) for s in t.steps] == [(1, "note", False)],
    "reply": lambda t: t.response == %r and len(t.response) <= LIMITS["most"],
    "query": swallows,
    "list": lambda t: len(LEDGER) == 1,
    "global": lambda t: calls == 1,
    "app": lambda t: diary.state.day is not None,
    "file": lambda t: os.path.exists("acted"),
}

def entry(id, lot=0, **environment):
    verifiers = [Verifier(name, score=score) for name, score in SCORES.items()]
    world = Environment([diary], **environment)
    return Task(id, "Go.", world, initial_state={"lot": lot}, verifiers=verifiers, evals=%r)

benchmark = Benchmark(
    [
        *map(entry, ["plain", "tuple", "private", "card", "crash"]),
        entry("random", lot=1),
        entry("cut", limits={"max_steps": 1}),
    ],
    redact=[r"\\d{4}-\\d{4}"],
)
agent = Agent(harness=Writer())
"""
ADDED = [
    {"name": "world", "world": {"diary": {"marks": [1, 2]}}},
    {"name": "called", "tool_not_called": "note"},
]


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    run = play(SOURCE % ("Done.", []), tmp_path_factory.mktemp("played"))
    assert list(run.statuses.values()).count("passed") == 6
    (run.folder.parent / "acted").unlink()
    return run


@pytest.fixture(scope="module")
def edited(played, tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")
    options = RunOptions(path=write(SOURCE % ("Bye.", ADDED), folder), out=folder / "out")
    with RunStore(played.folder) as old, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Rescore(old, options, Settings(), RunObserver()).execute()
    assert not (folder / "acted").exists()
    return Run(folder / "out", 0, "")


def verdicts(run, task):
    return {each["name"]: each for each in run.transcript(task)["verdicts"]}


@pytest.mark.parametrize("task", ["plain", "cut"])
def test_edited_verifiers_and_new_evals_score_what_was_stored(edited, task):
    found = verdicts(edited, task)
    decided = {name: each["passed"] for name, each in found.items() if each["passed"] is not None}
    assert decided == {"state": True, "steps": True, "reply": False, "world": True, "called": False}
    assert edited.statuses[task] == "failed"


@pytest.mark.parametrize(
    ("task", "name", "why"),
    [
        ("plain", "query", "actions are not run"),
        ("plain", "list", "It uses LEDGER"),
        ("plain", "global", "It uses calls"),
        ("plain", "app", "It uses diary"),
        ("plain", "file", "It uses exists"),
        ("tuple", "state", "JSON does not keep"),
        ("private", "state", "JSON does not keep"),
        ("card", "state", "redacted"),
        ("card", "steps", "redacted"),
        ("random", "state", "another State"),
        ("random", "world", "cannot be rebuilt"),
    ],
)
def test_what_was_not_stored_decides_nothing(edited, task, name, why):
    verdict = verdicts(edited, task)[name]
    assert verdict["passed"] is None and why in verdict["comment"]


def test_an_episode_that_broke_keeps_its_status(edited):
    assert (edited.statuses["crash"], verdicts(edited, "crash")) == ("agent_raised", {})


def test_unchanged_code_keeps_the_verdicts_that_cannot_be_computed_again(played):
    assert plurai("rescore", str(played.folder), "--out", "again").returncode == 1
    again = Run(Path("again"), 0, "")
    assert again.statuses == played.statuses
    kept = [name for name, each in verdicts(again, "plain").items() if "Kept" in each["comment"]]
    assert kept == ["query", "list", "global", "app", "file"]
