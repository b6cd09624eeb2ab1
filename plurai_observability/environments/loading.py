"""Imports the file that defines a Benchmark and its Agents."""

import importlib.util
import sys
from dataclasses import dataclass
from pathlib import Path

from plurai_observability.environments.agents import Agent
from plurai_observability.environments.checking import list_of, require_unique, wrong
from plurai_observability.environments.definitions import Benchmark
from plurai_observability.records.errors import UsageError


@dataclass
class Loaded:
    benchmark: Benchmark
    agents: list[Agent]


def load(path: Path) -> Loaded:
    # A file called plural.py or json.py must not take the place of that module.
    name = f"{path.stem}_benchmark" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    defined = vars(module)
    if "benchmark" not in defined:
        raise UsageError("It defines no `benchmark`. Add: benchmark = Benchmark(tasks=[...])")
    if not isinstance(benchmark := defined["benchmark"], Benchmark):
        raise wrong("`benchmark`", benchmark, "Make it Benchmark(tasks=[...]).")
    several = defined.get("agents")
    listed = isinstance(several, list | tuple) and any(isinstance(a, Agent) for a in several)
    variable = "agents" if listed else "agent"
    if not (agents := list_of(f"`{variable}`", defined.get(variable, []), Agent)):
        raise UsageError('It defines no `agent`. Add: agent = Agent(model="provider/model")')
    require_unique("Agents", (agent.name for agent in agents), "Give each its own `name`.")
    return Loaded(benchmark, agents)
