"""What 10,000 trials leave behind, with crashes and hangs among them. Linux only."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import PLURAI
from benchmarks.workload import write_bench


def leaks(folder: Path) -> Iterator[str]:
    bench = write_bench(folder / "bench", 10_000, harness="unruly")
    scratch = folder / "tmp"
    scratch.mkdir()
    command = [PLURAI, "run", ".", "--out", "out", "--turn-timeout", "2"]
    environment = {"PATH": os.environ["PATH"], "TMPDIR": str(scratch)}
    descriptors = []
    with subprocess.Popen(command, cwd=bench, env=environment, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            # Refused once it has exited.
            with contextlib.suppress(PermissionError):
                descriptors.append(len(os.listdir(f"/proc/{run.pid}/fd")))
            time.sleep(0.5)
    counts = json.loads((bench / "out/summary.json").read_bytes())["counts"]
    yield ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
    half = len(descriptors) // 2
    early, late = max(descriptors[:half]), max(descriptors[half:])
    yield f"the runner's open files: at most {early} in the first half, {late} in the second"
    yield f"left behind: {_working_in(bench)} processes, {len(os.listdir(scratch))} temporary files"


def _working_in(folder: Path) -> int:
    found = 0
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            found += link.readlink() == folder
    return found
