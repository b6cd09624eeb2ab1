"""The commands that a report offers."""

from pathlib import Path

from plurai_observability.reports.text import argument, command
from plurai_observability.store.reader import RunInfo

_SHAPES_A_TRIAL = ("agent", "eval_set_id", "max_turns", "turn_timeout", "scenario_time_budget")


def rerun_command(info: RunInfo, scenario_id: str, trial: int) -> str:
    harness = Path(info.harness)
    bench = harness.parent if harness.name == "simulate.py" else harness
    words = ["plurai", "run", argument(bench), "--scenario-id", scenario_id]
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


def resume_command(folder: Path) -> str:
    return command("plurai", "run", "--out", argument(folder), "--resume")


def report_command(folder: Path) -> str:
    return command("plurai", "report", argument(folder))


def sync_command(folder: Path) -> str:
    return command("plurai", "sync", argument(folder))
