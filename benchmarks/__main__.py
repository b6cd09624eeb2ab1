"""Runs the benchmarks of docs/performance.md. Use an otherwise idle Linux machine."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import explore, frameworks, leaks, peers, platforms, recorder, scale, sinks, watcher

BENCHMARKS = {
    function.__name__: function
    for function in (
        *(peers.throughput, peers.start, scale.exploring, sinks.sinks, platforms.outage),
        *(scale.world, scale.waiting, scale.trials, scale.turns, leaks.leaks),
        *(watcher.watching, recorder.tracing, recorder.tracing_memory),
        *(frameworks.frameworks, frameworks.replaying, explore.planted_bugs),
    )
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help=f"Some of {', '.join(BENCHMARKS)}. Default: all.")
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := [name for name in names if name not in BENCHMARKS]:
    parser.error(f"there is no {unknown[0]}. Choose from {', '.join(BENCHMARKS)}.")
if len(names) > 1:
    # A process each: a command's peak memory starts at the peak of whatever started it.
    codes = [subprocess.call([sys.executable, "-m", "benchmarks", name]) for name in names]
    sys.exit(any(codes))
print(names[0], flush=True)
with tempfile.TemporaryDirectory(prefix="plurai-benchmark-") as folder:
    for line in BENCHMARKS[names[0]](Path(folder).resolve()):
        print(f"  {line}", flush=True)
