"""This product beside the peers, on the same workload."""

import functools
import statistics
import subprocess
import venv
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measuring import Cost, measure, play
from benchmarks.workload import TURNS, write_bench

ROOT = Path(__file__).resolve().parent.parent
SCRIPTS = ROOT.parent / "shared/peers"
_PACKAGES = ("inspect-ai==0.3.298", "openevals==0.2.2", "pydantic-evals==2.82.0")
_SCENARIOS, _ROUNDS = 1000, 5
_INSPECT = "Inspect AI, tuned"
_LEFT_OUT = f"The peers are left out: their scripts are not in {SCRIPTS}."


@functools.cache
def _python() -> Path:
    environment = ROOT / ".venv-peers"
    if not (environment / "bin/inspect").exists():
        venv.create(environment, with_pip=True, symlinks=True)
        subprocess.run([environment / "bin/pip", "install", "-q", *_PACKAGES], check=True)
    return environment / "bin/python"


def _peer(name: str, folder: Path, *arguments: object) -> Cost:
    """Each script switches its library's telemetry off."""
    return measure([_python(), SCRIPTS / f"bench_{name}.py", *arguments], folder)


def throughput(folder: Path) -> Iterator[str]:
    bench = write_bench(folder / "bench", _SCENARIOS)
    as_yaml = write_bench(folder / "yaml", _SCENARIOS, suffix="yaml")
    cases: dict[str, Callable[[], Cost]] = {
        "--isolation reuse": lambda: play(bench, "--isolation", "reuse", repeats=1),
        "--isolation fresh": lambda: play(bench, repeats=1),
        "reuse, from YAML": lambda: play(as_yaml, "--isolation", "reuse", repeats=1),
    }
    if SCRIPTS.is_dir():
        cases[_INSPECT] = lambda: _peer("inspect", folder, _SCENARIOS, "tuned")
        cases["openevals"] = lambda: _peer("openevals", folder, _SCENARIOS)
        cases["pydantic-evals"] = lambda: _peer("pydantic_evals", folder, _SCENARIOS)
    else:
        yield _LEFT_OUT
    # In turn, so that a drift in the machine's speed touches every case.
    rounds = [{name: case() for name, case in cases.items()} for _ in range(_ROUNDS)]
    for name in cases:
        cpu = statistics.median(costs[name].cpu for costs in rounds)
        wall = statistics.median(costs[name].wall for costs in rounds)
        line = f"{name}: {_SCENARIOS * TURNS / cpu:,.0f} turns per CPU-second, {wall:.1f} s in all"
        if _INSPECT in cases:
            ratios = sorted(costs[_INSPECT].cpu / costs[name].cpu for costs in rounds)
            line += f", {statistics.median(ratios):.1f} times Inspect"
            line += f" ({ratios[0]:.1f} to {ratios[-1]:.1f})"
        yield line


def start(folder: Path) -> Iterator[str]:
    yield f"one scenario: {play(write_bench(folder / 'bench', 1), repeats=7).wall:.2f} s"
    if SCRIPTS.is_dir():
        yield f"openevals: {min(_peer('openevals', folder, 1).wall for _ in range(7)):.2f} s"
    else:
        yield _LEFT_OUT
