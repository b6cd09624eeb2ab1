"""What happens as the harness, the world, the run and the conversation grow."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import PLURAI, cheapest, measure, play
from benchmarks.peers import ROOT
from benchmarks.platforms import Collector
from benchmarks.workload import write_bench


def exploring(folder: Path) -> Iterator[str]:
    """The support desk to depth 2, beside a run of about as many trials. Start-up is included."""
    desk = ROOT / "examples/support_desk"
    for command, *flags in (("explore", "--depth", 2), ("run", "--trials", 6)):
        outs = [folder / f"{command}-{number}" for number in range(5)]
        cost = cheapest(
            [measure([PLURAI, command, desk, *flags, "--out", o], folder) for o in outs]
        )
        count = len(json.loads((outs[0] / "summary.json").read_bytes())["trials"])
        yield (
            f"{command}: {count} trials, each {cost.cpu / count * 1000:.1f} ms of CPU and "
            f"{cost.wall / count * 1000:.1f} ms in all"
        )


def world(folder: Path) -> Iterator[str]:
    data = ROOT.parent / "shared/data/tau-bench/airline"
    if not data.is_dir():
        yield f"needs {data}"
        return
    sys.path.append(str(ROOT / "examples/tau_airline"))
    from tau_bench import read_world

    rows = read_world(data)
    tiny = write_bench(folder / "tiny", 1000)
    large = write_bench(folder / "large", 1000, shared_world=rows)
    for isolation in ("fresh", "reuse"):
        small, big = (play(bench, "--isolation", isolation).cpu for bench in (tiny, large))
        size = len(json.dumps(rows)) / 1e6
        yield f"{isolation}: a {size:.1f} MB world costs {big / small:.2f} times a tiny one"


def waiting(folder: Path) -> Iterator[str]:
    bench = write_bench(folder / "bench", 200)
    wall = play(bench, "--concurrency", 200, env={"BENCHMARK_SLEEP": "1"}).wall
    yield f"200 trials at once, each sleeping 5 s: {wall:.2f} s, {wall / 5:.2f} times the least"


def trials(folder: Path) -> Iterator[str]:
    """Memory is the runner's, which is the largest process."""
    for isolation, counts in (("reuse", (1000, 10_000, 100_000)), ("fresh", (1000, 10_000))):
        for count in counts:
            bench = write_bench(folder / f"{isolation}-{count}", count, suffix="jsonl")
            cost = play(bench, "--isolation", isolation, repeats=3 if count == 1000 else 1)
            times = f"{cost.cpu / count * 1000:.2f} ms of CPU and {cost.wall / count * 1000:.2f} ms"
            yield f"{count:,} trials, {isolation}: {times} each, {cost.megabytes:.0f} MB"


def turns(folder: Path) -> Iterator[str]:
    sizes = []
    for count in (50, 500):
        bench = write_bench(folder / str(count), 1, turns=count)
        with Collector() as collector:
            play(bench, env={"BENCHMARK_WHOLE_HISTORY": "1", **collector.settings}, repeats=1)
        stored = sum(file.stat().st_size for file in bench.glob("out/**/*") if file.is_file())
        sizes.append((stored, collector.received))
    (stored, sent), (long_stored, long_sent) = sizes
    yield f"500 turns against 50: store {long_stored / stored:.1f}, trace {long_sent / sent:.1f}"
