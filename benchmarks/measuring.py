"""Times a command, with every process that it starts."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

PLURAI = str(Path(sys.executable).with_name("plurai"))


@dataclass
class Cost:
    wall: float
    cpu: float
    """Of the command and all its descendants, start-up included."""
    megabytes: float
    """The peak of the largest of those processes."""
    output: str


def measure(command: Sequence[object], folder: Path, env: Mapping[str, str] | None = None) -> Cost:
    """`folder` is the working folder, so that no `.env` is read."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR") if name in os.environ}
    began = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), cwd=folder, env=kept | dict(env or {}), stdout=subprocess.PIPE
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read().decode()
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} exited with {process.returncode}:\n{output}")
    wall = time.perf_counter() - began
    return Cost(wall, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, output)


def play(
    bench: Path,
    *flags: object,
    env: Mapping[str, str] | None = None,
    repeats: int = 3,
    program: Sequence[str] = (PLURAI,),
) -> Cost:
    """The cheapest of some runs, in which every trial passed. The last stays in `bench/out`."""
    costs = []
    for _ in range(repeats):
        shutil.rmtree(bench / "out", ignore_errors=True)
        costs.append(measure([*program, "run", ".", "--out", "out", *flags], bench, env))
        assert json.loads((bench / "out/summary.json").read_bytes())["complete"]
    return cheapest(costs)


def cheapest(costs: Sequence[Cost]) -> Cost:
    return Cost(
        min(cost.wall for cost in costs),
        min(cost.cpu for cost in costs),
        min(cost.megabytes for cost in costs),
        costs[-1].output,
    )
