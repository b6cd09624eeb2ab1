"""Writes a Benchmark's file and plays it: in real child processes, or as one episode in here."""

import contextlib
import textwrap
from pathlib import Path

import pytest

from plurai.observability import run_bench
from plurai_observability.environments.host.episode import Episode
from plural import Environment, Task
from tests.support.benches import Run

PREAMBLE = '''
import json, os, time
from plural import *

class Tally(State):
    secret: str = "pin-4711"
    total: int = 0

class Counter(App[Tally]):
    def reset(self, initial_state):
        return f"The total is {self.state.total}."

    @action
    def add(self, amount: int) -> str:
        """Add to the total."""
        if amount < 0:
            raise ValueError("Only upwards.")
        self.state.total += amount
        return f"total {self.state.total}"

    @action(read_only=True)
    def read(self) -> int:
        return self.state.total

    def terminated(self):
        return self.state.total >= 10

TEN = Verifier(name="ten", score=lambda trial: trial.state.total == 10)
ANY = Verifier(name="any", score=lambda trial: True)

def task(id, verifiers=(ANY,), apps=None, initial_state=None, tags=(), **environment):
    """Its instructions are its id, by which Harnesses and scripted models choose what to do."""
    world = Environment(apps=apps or [Counter()], **environment)
    return Task(id, id, world, initial_state=initial_state, verifiers=verifiers, tags=tags)

class ByTask(Harness):
    """Plays a Task with the method of that name."""

    def run(self, task, agent, environment):
        return getattr(self, task.instructions)(agent, environment)
'''


def write(source, folder=".", files=None):
    contents = {"bench.py": PREAMBLE + textwrap.dedent(source)} | (files or {})
    for name, text in contents.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
    return Path(folder, "bench.py").resolve()


def play(source, folder=".", files=None, out="out", **options):
    path = write(source, folder, files)
    with contextlib.chdir(folder):
        run_bench(path, out=out, **options)
        return Run(Path(out).resolve(), 0, "")


def refusal(source, **options):
    with pytest.raises(ValueError) as raised:
        play(source, **options)
    assert not Path("out").exists()
    return str(raised.value)


def turn(run, task_id, trial=1):
    (only,) = run.transcript(task_id, trial)["turns"]
    return only


def ending(run, task_id):
    transcript = run.transcript(task_id)
    return transcript["status"], transcript["stop_reason"]


def fault(run, task_id):
    (only,) = run.transcript(task_id)["faults"]
    return only


class Opened(Episode):
    """An episode after its reset. Nothing enforces timeouts in here."""

    def __init__(self, *apps, initial_state=None, verifiers=(), **environment):
        world = Environment(apps=list(apps), **environment)
        task = Task("t", "Go.", world, initial_state=initial_state, verifiers=verifiers)
        self.announced = []
        super().__init__(task, lambda *running: self.announced.append(running), 120)
        self.tools = {tool["name"]: tool for tool in self.open()}
        self.first_observation = self.reset()

    def see(self, name, /, **arguments):
        return self.step(name, arguments).observation
