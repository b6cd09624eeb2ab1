"""The commands that a report offers."""

import os
from functools import cache
from pathlib import Path

from plurai_observability.reports.text import argument, command
from plurai_observability.store.reader import RunInfo, RunStore

_SHAPES_A_TRIAL = ("agent", "eval_set_id", "max_turns", "turn_timeout", "scenario_time_budget")


def rerun_command(info: RunInfo, scenario_id: str, trial: int) -> str:
    words = ["plurai", "run", _bench(info.harness, os.getcwd()), "--scenario-id", scenario_id]
    if trial > 1:
        # The trial's number chooses its script.
        words += ["--trials", str(trial)]
    for name in _SHAPES_A_TRIAL:
        if (value := info.options.get(name)) is not None:
            words += [
                f"--{name.replace('_', '-')}",
                f"{value:g}" if type(value) is float else value,
            ]
    return command(*words)


@cache
def _bench(harness: str, seen_from: str) -> str:
    """A report asks for it once a trial, and paths are slow."""
    path = Path(harness)
    return argument(path.parent if path.name == "simulate.py" else path)


def resume_command(store: RunStore) -> str:
    """Empty for a rescored run, which cannot be resumed."""
    if "rescored_from" in store.info.options:
        return ""
    return command("plurai", "run", "--out", argument(store.folder), "--resume")


def report_command(folder: Path) -> str:
    return command("plurai", "report", argument(folder))


def sync_command(folder: Path) -> str:
    return command("plurai", "sync", argument(folder))
