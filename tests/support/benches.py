"""Writes small benches and runs the real command on them."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

PLURAI = str(Path(sys.executable).with_name("plurai"))
ANY_REPLY = {"name": "replied", "reply_matches": ""}


def scenario(id="s1", script=("hello",), evals=(ANY_REPLY,), **fields):
    return {"id": id, "user": {"script": list(script)}, "evals": list(evals), **fields}


def write_bench(folder, harness, scenarios=None, *, config=None, files=None, **set_fields):
    """A bench with one scenario set, `main`. `files` maps more relative paths to their text."""
    contents = {
        "simulate.py": textwrap.dedent(harness),
        "scenarios/main.json": json.dumps({**set_fields, "scenarios": scenarios or [scenario()]}),
        **({"plurai.config.yaml": json.dumps(config)} if config else {}),
        **{name: textwrap.dedent(text) for name, text in (files or {}).items()},
    }
    for name, text in contents.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return Path(folder)


def plurai(*args, env=None, timeout=280):
    return subprocess.run(
        [PLURAI, *map(str, args)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
    )


@dataclass
class Run:
    """A finished `plurai run` and its folder."""

    folder: Path
    code: int
    output: str

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text(encoding="utf-8"))

    @property
    def statuses(self):
        """By scenario id, for runs of one trial each."""
        return {trial["scenario_id"]: trial["status"] for trial in self.summary["trials"]}

    def trial_folder(self, scenario_id="s1", trial=1):
        (found,) = (
            entry
            for entry in self.summary["trials"]
            if (entry["scenario_id"], entry["trial"]) == (scenario_id, trial)
        )
        return (self.folder / found["transcript"]).parent

    def transcript(self, scenario_id="s1", trial=1):
        path = self.trial_folder(scenario_id, trial) / "transcript.json"
        return json.loads(path.read_text(encoding="utf-8"))


def run_bench(bench, *args, out="out", env=None):
    done = plurai("run", bench, "--out", out, *args, env=env)
    return Run(Path(out).resolve(), done.returncode, done.stdout + done.stderr)


# The command as it runs where children cannot be forked.
SPAWNING_PLURAI = [
    sys.executable,
    "-c",
    "from plurai_observability.process import pool; pool.CAN_FORK = False;"
    "from plurai_observability.cli import main; main()",
]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the awaited condition never held"
        time.sleep(0.02)
    return found


def is_running(pid):
    """A zombie has ended, whether or not anything has reaped it."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")
