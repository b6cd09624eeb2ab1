"""This product beside the peers, on the same workload."""

import functools
import subprocess
import venv
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Cost, cheapest, measure, play
from benchmarks.workload import TURNS, write_bench

ROOT = Path(__file__).resolve().parent.parent
SCRIPTS = ROOT.parent / "shared/peers"
_PACKAGES = ("inspect-ai==0.3.298", "openevals==0.2.2", "pydantic-evals==2.82.0")
_SCENARIOS = 1000
_LEFT_OUT = f"The peers are left out: their scripts are not in {SCRIPTS}."


@functools.cache
def _python() -> Path:
    environment = ROOT / ".venv-peers"
    if not (environment / "bin/inspect").exists():
        venv.create(environment, with_pip=True, symlinks=True)
        subprocess.run([environment / "bin/pip", "install", "-q", *_PACKAGES], check=True)
    return environment / "bin/python"


def _peer(name: str, folder: Path, *arguments: object, repeats: int = 3) -> Cost:
    """Each script switches its library's telemetry off."""
    command = [_python(), SCRIPTS / f"bench_{name}.py", *arguments]
    return cheapest([measure(command, folder) for _ in range(repeats)])


def throughput(folder: Path) -> Iterator[str]:
    bench = write_bench(folder / "bench", _SCENARIOS)
    costs = {
        "--isolation reuse": play(bench, "--isolation", "reuse"),
        "--isolation fresh": play(bench),
    }
    if SCRIPTS.is_dir():
        costs["Inspect AI, tuned"] = _peer("inspect", folder, _SCENARIOS, "tuned")
        costs["openevals"] = _peer("openevals", folder, _SCENARIOS)
        costs["pydantic-evals"] = _peer("pydantic_evals", folder, _SCENARIOS)
    else:
        yield _LEFT_OUT
    for name, cost in costs.items():
        baseline = costs.get("Inspect AI, tuned")
        ratio = f", {baseline.cpu / cost.cpu:.1f} times Inspect" if baseline else ""
        rate = _SCENARIOS * TURNS / cost.cpu
        yield f"{name}: {rate:,.0f} turns per CPU-second{ratio}; {cost.wall:.1f} s in all"
    as_yaml = play(write_bench(folder / "yaml", _SCENARIOS, suffix="yaml"), "--isolation", "reuse")
    yield f"YAML in place of JSON: {as_yaml.cpu - costs['--isolation reuse'].cpu:.1f} s more"


def start(folder: Path) -> Iterator[str]:
    yield f"one scenario: {play(write_bench(folder / 'bench', 1), repeats=7).wall:.2f} s"
    if SCRIPTS.is_dir():
        yield f"openevals: {_peer('openevals', folder, 1, repeats=7).wall:.2f} s"
    else:
        yield _LEFT_OUT
